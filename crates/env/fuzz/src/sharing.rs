//! What the environment half shares with a fleet.

use env::recording::Recording;
use fleet::{Files, Half, Space, Unpacked};
use patch::Patch;
use store::{Finding, Mode};

use crate::finding::CONDITIONS;
use crate::renewal::origin_of;
use crate::{Conditions, PATCH};

pub struct RecordingHalf(Space);

impl RecordingHalf {
    pub fn new(recording: &Recording) -> Self {
        Self(Space::of_recording(&recording.fingerprint()))
    }
}

impl Half for RecordingHalf {
    fn mode(&self) -> Mode {
        Mode::Env
    }

    fn space(&self) -> Space {
        self.0.clone()
    }

    /// Every worker has an entry of its own for the unchanged recording.
    fn is_program(&self, text: &str) -> bool {
        (text.parse::<Patch>()).is_ok_and(|patch| !patch.is_empty())
    }

    fn pack(&self, finding: &Finding, _: bool) -> Files {
        // Its numbers mean nothing in the recording that the fleet shares.
        if origin_of(finding).is_some() {
            return Files::default();
        }
        let read = |name: &str| Some((name.to_owned(), finding.attachment(name).ok()??));
        [PATCH, CONDITIONS].into_iter().filter_map(read).collect()
    }

    fn unpack(&self, files: Files) -> Option<Unpacked> {
        let patch: Patch = files.get(PATCH)?.parse().ok()?;
        let conditions: Conditions = serde_json::from_str(files.get(CONDITIONS)?).ok()?;
        let conditions = format!("{}\n", serde_json::json!(conditions));
        Some(Unpacked {
            files: vec![(PATCH, patch.to_string()), (CONDITIONS, conditions)],
            reproducer: None,
        })
    }
}
