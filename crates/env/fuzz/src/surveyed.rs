//! A recording, with what has been worked out from all of it.

use std::sync::Arc;

use env::execute::{Script, Scripts};
use env::recording::Recording;
use env::sources::Survey;
use patch::Messages;

use crate::Result;
use crate::choice::messages_of;

#[derive(Clone)]
pub struct Surveyed {
    pub recording: Arc<Recording>,
    pub survey: Arc<Survey>,
    pub scripts: Arc<Scripts>,
}

impl Surveyed {
    /// `original` is the one that it was adapted from.
    pub fn new(recording: Recording, original: Option<&Self>) -> Result<Self> {
        let (scripts, mut survey) = Scripts::with_survey(&recording)?;
        if let Some(original) = original {
            survey = survey.with_owners_of(&original.survey);
        }
        Ok(Self {
            scripts: Arc::new(scripts),
            survey: Arc::new(survey),
            recording: Arc::new(recording),
        })
    }

    pub fn outline(&self, process: u32) -> Result<Script> {
        self.scripts.outline(&self.recording, process)
    }

    /// All that a patch can change. It needs none of the recorded programs.
    pub fn messages(&self, process: u32) -> Result<Messages> {
        Ok(messages_of(&self.outline(process)?, &self.survey, |_| true))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.recording, &other.recording)
    }
}
