//! The same question for a C reproducer, which shows nothing of its calls.

use super::{Check, Verdict};
use crate::repro::{Lab, Start};
use crate::standalone::{End, Outcome};
use crate::{CFile, Result};

impl Check<'_> {
    /// As [`Self::can_tell`].
    pub fn can_tell_by(&self, file: &CFile) -> Result<()> {
        self.can_tell()?;
        let config = self.kernel.config.as_ref();
        let lacks = |option: &&String| config.is_some_and(|it| !it.is_built_in(option));
        (file.options.iter().find(lacks)).map_or(Ok(()), |option| Err(self.cannot_show(option)))
    }

    /// As [`Self::run`], with an outcome for each guest.
    pub fn run_c(
        &self,
        lab: &mut Lab<'_>,
        file: &CFile,
        begins: &mut dyn FnMut(u32),
    ) -> Result<(Verdict, Vec<Outcome>)> {
        let mut outcomes = Vec::new();
        for guest in 1..=self.guests() {
            begins(guest);
            let outcome = lab.run_c(&self.case.needs.guest, Start::Booted, file)?;
            let verdict = match outcome.end {
                End::Stopped(_) => Some(Verdict::Stopped),
                End::Exited(0) => None,
                End::Exited(code) => Some(Verdict::Unclear(format!(
                    "it exited with {code}, so it may not have got to its calls"
                ))),
                End::TimedOut if file.is_ours => Some(Verdict::Unclear(
                    "it was killed before it had finished; --time gives it longer".into(),
                )),
                // syzbot's repeat their calls for ever.
                End::TimedOut => None,
            };
            outcomes.push(outcome);
            if let Some(verdict) = verdict {
                return Ok((verdict, outcomes));
            }
        }
        let verdict = self.obstacle(lab)?.map_or(Verdict::Clean, Verdict::Unclear);
        Ok((verdict, outcomes))
    }
}
