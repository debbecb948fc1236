//! How near a run came to changed lines that it never reached.

use std::fmt;

use base::text::{head, safe_line};
use serde::{Deserialize, Serialize};
use vm::LOCATION_BASE;

use super::report::{LineRange, numbers};

/// A call's data can take megabytes. The JSON has all of it.
const SHOWN_CALL_BYTES: usize = 200;

/// For the lines of one function that lie behind one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    pub file: String,
    pub function: String,
    pub lines: Vec<LineRange>,
    /// If the function was not, `nearest` lies in a caller.
    pub entered: bool,
    pub nearest: Option<Nearest>,
    /// The functions between that caller and this one, the outermost first.
    pub through: Vec<String>,
    /// Without `nearest`: the variables that point to the function, or to those that call it.
    pub held_by: Vec<String>,
}

/// The last place that was reached on the way to some lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nearest {
    pub file: String,
    pub line: u32,
    pub function: String,
    /// The text of the line, if the source is at hand.
    pub source: Option<String>,
    /// If not, nothing chooses another way from here, and yet no trace went on.
    pub is_branch: bool,
    pub program: Option<Witness>,
    /// What the branch compared when `program` ran.
    pub comparisons: Vec<Operands>,
}

/// A program that reaches a place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Witness {
    /// In the corpus. `None` for a program that was still in triage.
    pub id: Option<u64>,
    pub text: String,
    /// The index of the call that got there. `None` if none did when it was run again.
    pub call: Option<usize>,
}

/// One comparison. In hexadecimal, since many readers of JSON round large numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operands {
    pub pc: String,
    pub bytes: u8,
    /// `first` is a constant in the kernel's source.
    pub constant: bool,
    pub first: String,
    pub second: String,
}

impl Operands {
    pub fn new(it: &program::Comparison) -> Self {
        Self {
            pc: format!("{:#x}", LOCATION_BASE | u64::from(it.site)),
            bytes: it.bytes,
            constant: it.constant,
            first: format!("{:#x}", it.first),
            second: format!("{:#x}", it.second),
        }
    }
}

impl Explanation {
    /// Safe to print. What the `earlier` ones have shown is not repeated.
    pub(super) fn lines_after(&self, earlier: &[Self]) -> Vec<String> {
        let (file, function) = (&self.file, &self.function);
        let mut title = format!("{file}: {}, in {function}", numbers(&self.lines));
        if !self.entered {
            title += ", which was never entered";
        }
        if !self.through.is_empty() {
            title += &format!("; the way to it is through {}", self.through.join(", "));
        }
        let details = match &self.nearest {
            Some(nearest) => {
                let earlier = earlier.iter().filter_map(|it| it.nearest.as_ref());
                nearest.lines_after(&Vec::from_iter(earlier), self.entered)
            }
            None if self.entered => vec!["no way to it is known from code that was reached".into()],
            None if self.held_by.is_empty() => vec!["no direct caller was reached".into()],
            None => vec![format!(
                "no direct caller was reached; the way in is a pointer in {}",
                self.held_by.join(" or ")
            )],
        };
        let details = details.iter().map(|line| format!("  {line}"));
        let all = [title].into_iter().chain(details);
        all.map(|line| safe_line(&line)).collect()
    }
}

/// Several lines, with no newline after the last.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines_after(&[]).join("\n"))
    }
}

impl Nearest {
    fn lines_after(&self, earlier: &[&Self], is_entered: bool) -> Vec<String> {
        let what = match (is_entered, self.is_branch) {
            (false, _) => "caller",
            (true, true) => "branch",
            (true, false) => "line",
        };
        let (file, line, function) = (&self.file, self.line, &self.function);
        let place = format!("nearest {what} reached: {file}:{line}, in {function}");
        if earlier.contains(&self) {
            return vec![place + ", as above"];
        }
        let mut lines = vec![place];
        lines.extend(self.source.iter().map(|text| format!("    {text}")));
        let mut sorted = Vec::from_iter(&self.comparisons);
        sorted.sort_by_key(|it| &it.pc);
        lines.extend(sorted.chunk_by(|a, b| a.pc == b.pc).map(compared));
        let Some(program) = &self.program else {
            lines.push("no stored program gets there".into());
            return lines;
        };
        if !self.is_branch {
            lines.push("no branch follows, but no trace went on from there".into());
        } else if self.comparisons.is_empty() && program.call.is_some() {
            lines
                .push("no operands were traced, as for a test of a pointer or a static key".into());
        }
        let mut others = earlier.iter().filter_map(|it| it.program.as_ref());
        lines.extend(program.lines(others.any(|it| it.id.is_some() && it.id == program.id)));
        lines
    }
}

impl Witness {
    fn lines(&self, is_shown: bool) -> Vec<String> {
        let mut name = (self.id).map_or("this program".into(), |id| format!("program {id}"));
        if is_shown {
            name += ", above,";
        }
        let mut lines = vec![match self.call {
            Some(call) => format!("call #{call} of {name} gets there"),
            None => format!("{name} got there, but not when it was run again"),
        }];
        if !is_shown {
            lines[0].push(':');
            lines.extend(self.text.lines().map(|call| {
                let shown = head(call, SHOWN_CALL_BYTES);
                format!("    {shown}{}", if shown == call { "" } else { "..." })
            }));
        }
        lines
    }
}

/// What one instruction compared. A switch compares its value with each case.
fn compared(all: &[&Operands]) -> String {
    let distinct = |text: &dyn Fn(&Operands) -> String| {
        let mut texts = Vec::new();
        for text in all.iter().map(|it| text(it)) {
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
        texts
    };
    if !all[0].constant {
        let pairs = distinct(&|it| format!("{} with {}", it.first, it.second));
        return format!("it compared {}", pairs.join(", "));
    }
    let values = distinct(&|it| it.second.clone()).join(", ");
    let constants = distinct(&|it| it.first.clone());
    let noun = if constants.len() == 1 {
        "constant"
    } else {
        "cases"
    };
    format!(
        "it compared {values} with the {noun} {}",
        constants.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FocusReport;

    #[test]
    fn a_branch_is_shown_once_with_its_operands_and_its_program() {
        let case = |first| program::Comparison {
            site: 1,
            bytes: 4,
            constant: true,
            first,
            second: 7,
        };
        let nearest = Nearest {
            file: "a.c".into(),
            line: 3,
            function: "f".into(),
            source: Some("switch (\x1b) {".into()),
            is_branch: true,
            program: Some(Witness {
                id: Some(12),
                text: "sync()\n".into(),
                call: Some(0),
            }),
            comparisons: vec![Operands::new(&case(1)), Operands::new(&case(2))],
        };
        let explanation = |function: &str, nearest: Option<&Nearest>| Explanation {
            file: "a.c".into(),
            function: function.into(),
            lines: vec![LineRange {
                file: "a.c".into(),
                first: 5,
                last: 6,
            }],
            entered: function == "f",
            nearest: nearest.cloned(),
            through: Vec::from_iter((function == "g").then(|| "e".into())),
            held_by: vec!["a_fops".into()],
        };
        let report = FocusReport {
            explanations: vec![
                explanation("f", Some(&nearest)),
                explanation("g", Some(&nearest)),
                explanation("h", None),
            ],
            ..FocusReport::default()
        };
        let expected = "
  how near the run came:
    a.c: 5-6, in f
      nearest branch reached: a.c:3, in f
          switch (\\u{1b}) {
      it compared 0x7 with the cases 0x1, 0x2
      call #0 of program 12 gets there:
          sync()
    a.c: 5-6, in g, which was never entered; the way to it is through e
      nearest caller reached: a.c:3, in f, as above
    a.c: 5-6, in h, which was never entered
      no direct caller was reached; the way in is a pointer in a_fops";
        assert!(report.to_string().ends_with(expected), "{report}");
    }
}
