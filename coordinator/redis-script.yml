# For selene: what Redis gives a script, beyond Lua 5.1, as far as ours use it.
base: lua51
globals:
  KEYS:
    any: true
  ARGV:
    any: true
  redis.call:
    args:
      - type: string
      - type: "..."
  redis.pcall:
    args:
      - type: string
      - type: "..."
  redis.acl_check_cmd:
    args:
      - type: string
      - type: "..."
