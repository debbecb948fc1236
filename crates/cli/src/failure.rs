//! Errors as messages and exit codes.

use std::io;
use std::process::ExitCode;

use base::text::safe_lines;

use crate::output::note;

pub const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
pub const FINDINGS: u8 = 3;

/// Whether the reader of the output has gone.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io_kind = (error.downcast_ref::<io::Error>().map(io::Error::kind))
        .or_else(|| error.downcast_ref::<serde_json::Error>()?.io_error_kind());
    io_kind == Some(io::ErrorKind::BrokenPipe)
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever read the output has all that they wanted.
    if is_broken_pipe(error) {
        return ExitCode::SUCCESS;
    }
    // Messages with a source excerpt come with the word already.
    let message = safe_lines(&error.to_string());
    note(&format!(
        "error: {}",
        message.strip_prefix("error: ").unwrap_or(&message)
    ));
    let bad_input = error.downcast_ref().is_some_and(base::Error::is_bad_input);
    ExitCode::from(if bad_input { BAD_INPUT } else { FAILED })
}
