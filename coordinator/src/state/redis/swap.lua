-- Applies one write, whole or not at all.
--
-- KEYS: the record; the ceiling's tally; then the indexes to leave, the indexes to enter, and the
-- tallies to change. ARGV: the names below; then a score for each index to enter; then a field and
-- an amount for each tally.
local member, expect, revision, bytes, ceiling_field, ceiling, channel = unpack(ARGV, 1, 7)
local leave, enter = tonumber(ARGV[8]), tonumber(ARGV[9])

if (redis.call('HGET', KEYS[1], 'revision') or '') ~= expect then
    return 'conflict'
end
if ceiling ~= '' and tonumber(redis.call('HGET', KEYS[2], ceiling_field) or 0) >= tonumber(ceiling) then
    return 'full'
end

local writes = { { 'HSET', KEYS[1], 'revision', revision, 'bytes', bytes } }
if revision == '' then
    writes = { { 'DEL', KEYS[1] } }
end
local argument = 10
for position = 3, #KEYS do
    local key = KEYS[position]
    -- Each read fails if the key has the wrong type.
    if position < 3 + leave + enter then
        redis.call('ZRANGEBYSCORE', key, 1, 0)
        if position < 3 + leave then
            table.insert(writes, { 'ZREM', key, member })
        else
            table.insert(writes, { 'ZADD', key, ARGV[argument], member })
            argument = argument + 1
        end
    else
        local field, amount = ARGV[argument], ARGV[argument + 1]
        if (redis.call('HGET', key, field) or 0) + amount == 0 then
            table.insert(writes, { 'HDEL', key, field })
        else
            table.insert(writes, { 'HINCRBY', key, field, amount })
        end
        argument = argument + 2
    end
end

-- Redis does not undo a script that fails, so a command that the user is denied is tried before any
-- other. Redis 6 cannot say which those are. A lack of memory refuses only a script's first write.
for _, write in ipairs(writes) do
    if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(write)) then
        redis.call(unpack(write))
    end
end
for _, write in ipairs(writes) do
    redis.call(unpack(write))
end

-- The write stands even if the user may not publish. Those who wait for it also poll.
if channel ~= '' then
    redis.pcall('PUBLISH', channel, member)
end
return 'written'
