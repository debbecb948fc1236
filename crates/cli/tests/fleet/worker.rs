//! A campaign whose corpus reads files that no search would guess the names of.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use store::{Batch, Campaign, Mode, Program, Reader, Status, SyncRun};

use crate::server::{KEY_ID, SECRET, Server};
use crate::wait_until;

/// A path is just bytes here, so each file's code is known only to a corpus that names it.
const DESCRIPTIONS: &str = "resource fd_blind[int32]: -1
openat$blind(dir const[-100], path ptr[in, array[int8, 0:40]], flags const[0], mode const[0]) fd_blind
read$blind(file fd_blind, buffer ptr[out, array[int8, 4096]], size const[4096])
";

pub struct Worker {
    pub dir: PathBuf,
    process: Option<Child>,
}

/// `trapline`, with the server's credentials and no others.
pub fn trapline(server: &Server) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trapline"));
    for (name, _) in std::env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(b"AWS_")) {
        command.env_remove(name);
    }
    command.env("AWS_ENDPOINT_URL", server.endpoint());
    command.env("AWS_ACCESS_KEY_ID", KEY_ID);
    command.env("AWS_SECRET_ACCESS_KEY", SECRET);
    command
}

impl Worker {
    pub fn new(dir: &Path, files: &[&str]) -> Self {
        let mut campaign = Campaign::create_new(dir, Mode::Kernel).unwrap();
        let program = |file| Program {
            id: campaign.next_id(),
            text: format!(
                "r0 = openat$blind(AUTO, &AUTO='{file}\\x00', AUTO, AUTO)\n\
                 read$blind(r0, &AUTO=\"\"/4096, AUTO)\n"
            ),
            ..Program::default()
        };
        let batch = Batch {
            programs: files.iter().map(program).collect(),
            ..Batch::default()
        };
        campaign.save(&batch).unwrap();
        fs::write(dir.join("blind.txt"), DESCRIPTIONS).unwrap();
        Self {
            dir: dir.to_owned(),
            process: None,
        }
    }

    pub fn start(&mut self, server: &Server, options: &[&str]) {
        let log = File::create(self.dir.join("log")).unwrap();
        let mut command = trapline(server);
        command.args(["kernel", "fuzz", ".", "--descriptions", "blind.txt"]);
        command.args(["--enable", "blind", "--arch", "64", "--memory", "512M"]);
        command.args(options).current_dir(&self.dir);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.process = Some(command.spawn().unwrap());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.join("log")).unwrap()
    }

    fn has_ended(&mut self) -> bool {
        self.process.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut reached: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            assert!(!self.has_ended(), "it ended before {what}:\n{}", self.log());
            reached(self)
        });
    }

    pub fn wait(&mut self) {
        wait_until("a worker to end", || self.has_ended());
        let status = self.process.take().unwrap().wait().unwrap();
        assert!(status.success(), "{}", self.log());
    }

    pub fn interrupt(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::INT).unwrap();
    }

    /// Empty while a run is opening the campaign.
    pub fn status(&self) -> Status {
        let status = Reader::open(&self.dir).and_then(|reader| reader.status());
        status.unwrap_or_default()
    }

    pub fn sync(&self) -> SyncRun {
        self.status().run.sync.unwrap_or_default()
    }

    pub fn coverage(&self) -> BTreeSet<u64> {
        let addresses = Reader::open(&self.dir).and_then(|reader| reader.coverage());
        addresses.unwrap_or_default().into_iter().collect()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
