//! Conditions on options, as Kconfig and the C preprocessor write them.

use std::iter::Peekable;

use crate::config::Config;

/// Far past any that Linux has. What is nested deeper counts as unknown.
const MOST_NESTING: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    /// The option is `y` or `m`.
    On(String),
    /// Each side is an option or a value.
    Equal(String, String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// It does not turn on options alone, and may well hold.
    Unknown,
}

impl Condition {
    pub const TRUE: Self = Self::All(Vec::new());

    pub fn of_kconfig(text: &str) -> Self {
        parse(text, |word| match word {
            "y" => Self::TRUE,
            "m" => Self::On("MODULES".into()),
            _ if word.starts_with(['$', '"']) => Self::Unknown,
            _ => Self::On(word.into()),
        })
    }

    /// What follows `#if` or `#ifdef`.
    pub fn of_c(text: &str) -> Self {
        let text = text.split("/*").next().unwrap_or_default();
        let tests = [
            "defined",
            "IS_ENABLED",
            "IS_BUILTIN",
            "IS_REACHABLE",
            "IS_MODULE",
        ];
        let text = (tests.iter()).fold(text.to_owned(), |text, it| text.replace(it, ""));
        parse(&text, |word| match word.strip_prefix("CONFIG_") {
            Some(name) => Self::On(name.trim_end_matches("_MODULE").into()),
            None => Self::Unknown,
        })
    }

    /// That every `CONFIG_` name in the text is on.
    pub fn of_names(text: &str) -> Self {
        let words = text.split(|it: char| !is_in_name(it));
        let names = words.filter_map(|it| it.strip_prefix("CONFIG_"));
        Self::All(names.map(|it| Self::On(it.into())).collect())
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            Self::Unknown => Self::Unknown,
            other => Self::Not(Box::new(other)),
        }
    }

    /// `None` if that turns on what is unknown.
    pub fn holds(&self, config: &Config) -> Option<bool> {
        let decided = |parts: &[Self], by: bool| {
            let values = Vec::from_iter(parts.iter().map(|it| it.holds(config)));
            match values.contains(&Some(by)) {
                true => Some(by),
                false => (!values.contains(&None)).then_some(!by),
            }
        };
        match self {
            Self::On(name) => Some(config.value(name) != "n"),
            Self::Equal(left, right) => Some(value(left, config) == value(right, config)),
            Self::Not(inner) => inner.holds(config).map(|it| !it),
            Self::All(parts) => decided(parts, false),
            Self::Any(parts) => decided(parts, true),
            Self::Unknown => None,
        }
    }

    pub fn fails(&self, config: &Config) -> bool {
        self.holds(config) == Some(false)
    }

    /// An option that is off, and that it would have on.
    pub fn lacking(&self, config: &Config) -> Option<&str> {
        match self {
            _ if !self.fails(config) => None,
            Self::On(name) => Some(name),
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|it| it.lacking(config)),
            _ => None,
        }
    }
}

fn value<'a>(word: &'a str, config: &'a Config) -> &'a str {
    let is_value = matches!(word, "y" | "m" | "n") || word.bytes().all(|it| it.is_ascii_digit());
    match is_value || word.starts_with('"') {
        true => word.trim_matches('"'),
        false => config.value(word).trim_matches('"'),
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn parse(text: &str, name: fn(&str) -> Condition) -> Condition {
    let mut rest = text;
    let tokens = std::iter::from_fn(|| {
        rest = rest.trim_start();
        let (token, after) = rest.split_at(token_length(rest)?);
        rest = after;
        Some(token)
    });
    let mut parser = Parser {
        tokens: tokens.peekable(),
        name,
    };
    let condition = parser.any(0);
    match parser.tokens.next() {
        None => condition,
        Some(_) => Condition::Unknown,
    }
}

fn token_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let length = if is_in_name(first) {
        text.find(|it| !is_in_name(it))
    } else if first == '"' {
        text[1..].find('"').map(|at| at + 2)
    } else if text.starts_with("$(") {
        let mut depth = 0;
        let end = text.find(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ')' && depth == 0
        });
        end.map(|at| at + 1)
    } else {
        let pairs = ["&&", "||", "!=", "<=", ">=", "=="];
        let is_pair = pairs.iter().any(|it| text.starts_with(it));
        Some(if is_pair { 2 } else { first.len_utf8() })
    };
    Some(length.unwrap_or(text.len()))
}

struct Parser<T: Iterator> {
    tokens: Peekable<T>,
    name: fn(&str) -> Condition,
}

impl<'t, T: Iterator<Item = &'t str>> Parser<T> {
    fn takes(&mut self, token: &str) -> bool {
        self.tokens.next_if(|it| *it == token).is_some()
    }

    fn any(&mut self, depth: usize) -> Condition {
        self.joined("||", Condition::Any, |parser| {
            parser.joined("&&", Condition::All, |parser| parser.term(depth))
        })
    }

    fn joined(
        &mut self,
        operator: &str,
        join: fn(Vec<Condition>) -> Condition,
        part: impl Fn(&mut Self) -> Condition,
    ) -> Condition {
        let mut parts = vec![part(self)];
        while self.takes(operator) {
            parts.push(part(self));
        }
        match parts.len() {
            1 => parts.remove(0),
            _ => join(parts),
        }
    }

    fn term(&mut self, depth: usize) -> Condition {
        match self.tokens.next().filter(|_| depth < MOST_NESTING) {
            None => Condition::Unknown,
            Some("!") => self.term(depth + 1).negated(),
            Some("(") => {
                let inner = self.any(depth + 1);
                self.takes(")");
                inner
            }
            Some(left) => {
                let is_comparison = |it: &&str| it.contains(['=', '<', '>']);
                let Some(operator) = self.tokens.next_if(is_comparison) else {
                    return (self.name)(left);
                };
                let right = self.tokens.next().unwrap_or("$");
                let equal = Condition::Equal(left.into(), right.into());
                match operator {
                    _ if left.contains('$') || right.contains('$') => Condition::Unknown,
                    "=" => equal,
                    "!=" if right == "n" => (self.name)(left),
                    "!=" if !left.starts_with("CONFIG_") => equal.negated(),
                    _ => Condition::Unknown,
                }
            }
        }
    }
}

/// The branches of `if` that are open at a line of a makefile or of C.
#[derive(Default)]
pub(super) struct Branches(Vec<Vec<Condition>>);

impl Branches {
    pub fn open(&mut self, condition: Condition) {
        self.0.push(vec![condition]);
    }

    /// An `else`, with its own condition if it has one.
    pub fn switch(&mut self, condition: Condition) {
        if let Some(branch) = self.0.last_mut() {
            let last = branch.pop();
            branch.extend(last.map(Condition::negated));
            branch.push(condition);
        }
    }

    pub fn close(&mut self) {
        self.0.pop();
    }

    pub fn condition(&self) -> Condition {
        Condition::All(self.0.concat())
    }
}

/// Each with its number from 1, and joined to those that continue it after a backslash.
pub(super) fn whole_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut line = first.to_owned();
        while line.ends_with('\\') {
            line.pop();
            line.push(' ');
            line.push_str(lines.next().map_or("", |it| it.1));
        }
        Some((number, line))
    })
}
