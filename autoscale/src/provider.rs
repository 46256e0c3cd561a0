//! Running the operator's two commands. Values reach them as variables, and never in their text.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tenfold_common::ids::WorkerName;
use tenfold_common::text;

use crate::planner::Verb;

/// How much of the end of `--up`'s output is searched for the machine's id.
const ID_BYTES: u64 = 4096;

const SIGKILL: i32 = 9;

/// The commands, for `sh -c`. Both get the machine's name in `TENFOLD_NAME`.
#[derive(Clone, Debug)]
pub struct Commands {
    /// Rents a machine, and starts a worker of that name on it.
    pub up: String,
    /// Gives the machine back. `TENFOLD_MACHINE_ID` is the last line that `up` printed.
    pub down: String,
}

/// A command that was started. It goes on if this is dropped.
pub(crate) struct Running(io::Result<Child>);

impl Commands {
    /// `output` is the file for what `up` prints, so that a restart in the meantime loses none of it.
    pub(crate) fn start(
        &self,
        verb: Verb,
        name: &WorkerName,
        output: &Path,
        limit: Duration,
    ) -> Running {
        // `timeout` kills the command and all its children, even if the autoscaler has gone by then.
        let mut command = Command::new("timeout");
        command
            .args(["-s", "KILL", &limit.as_secs_f64().to_string(), "sh", "-c"])
            .process_group(0)
            .stdin(Stdio::null())
            .env("TENFOLD_NAME", name.as_str())
            // The autoscaler's token is an admin's, and must not reach a rented machine by accident.
            .env_remove("TENFOLD_TOKEN")
            .env_remove("TENFOLD_TOKEN_FILE");
        Running(match verb {
            Verb::Up => {
                File::create(output).and_then(|it| command.arg(&self.up).stdout(it).spawn())
            }
            Verb::Down => machine_id(output).and_then(|id| {
                command
                    .arg(&self.down)
                    .env("TENFOLD_MACHINE_ID", id)
                    .spawn()
            }),
        })
    }
}

impl Running {
    /// How the command has ended, if it has.
    pub fn outcome(&mut self) -> Option<Result<(), String>> {
        let status = match &mut self.0 {
            Ok(child) => child.try_wait().transpose()?,
            Err(error) => return Some(Err(format!("cannot run it with `timeout`: {error}"))),
        };
        Some(match status {
            Ok(status) if status.success() => Ok(()),
            Ok(status) if status.signal() == Some(SIGKILL) => {
                Err("it was killed, as any is after half of --start-timeout".to_owned())
            }
            Ok(status) => Err(status.to_string()),
            Err(error) => Err(error.to_string()),
        })
    }
}

/// The last line of `output` that is not blank. It is empty if there is none.
fn machine_id(output: &Path) -> io::Result<String> {
    let mut file = match File::open(output) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
        file => file?,
    };
    let (start, mut end) = (file.metadata()?.len().saturating_sub(ID_BYTES), Vec::new());
    file.seek(SeekFrom::Start(start))?;
    file.take(ID_BYTES).read_to_end(&mut end)?;
    let end = text::decode(&end);
    let line = end.trim_end().lines().next_back().unwrap_or_default();
    Ok(text::plain(line.trim(), usize::MAX))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn run(verb: Verb, script: &str, output: &Path, limit: Duration) -> Result<(), String> {
        let (up, down) = (script.to_owned(), script.to_owned());
        let name = "auto-1".parse().unwrap();
        let mut running = Commands { up, down }.start(verb, &name, output, limit);
        loop {
            match running.outcome() {
                Some(outcome) => return outcome,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    #[test]
    fn the_last_line_of_up_reaches_down_as_text() {
        let (folder, limit) = (tempfile::tempdir().unwrap(), Duration::from_secs(100));
        let output = folder.path().join("out");
        let up = r#"seq 5000; printf ' %s $(exit 1); "x 

' "$TENFOLD_NAME""#;
        assert_eq!(run(Verb::Up, up, &output, limit), Ok(()));
        let down = r#"test "$TENFOLD_MACHINE_ID" = 'auto-1 $(exit 1); "x'"#;
        assert_eq!(run(Verb::Down, down, &output, limit), Ok(()));

        fs::remove_file(&output).unwrap();
        assert_eq!(
            run(Verb::Down, down, &output, limit),
            Err("exit status: 1".into())
        );
        assert_eq!(
            run(
                Verb::Down,
                r#"test -z "$TENFOLD_MACHINE_ID""#,
                &output,
                limit
            ),
            Ok(())
        );
    }

    #[test]
    fn a_command_that_hangs_is_killed() {
        let (folder, limit) = (tempfile::tempdir().unwrap(), Duration::from_millis(50));
        let outcome = run(Verb::Up, "sleep 100", &folder.path().join("out"), limit);
        assert!(outcome.unwrap_err().contains("killed"));
    }
}
