//! The kinds of report.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Panic,
    Oops,
    Bug,
    Warning,
    Kasan,
    Ubsan,
    Lockdep,
    Hang,
    Leak,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Panic => "panic",
            Self::Oops => "oops",
            Self::Bug => "bug",
            Self::Warning => "warning",
            Self::Kasan => "kasan",
            Self::Ubsan => "ubsan",
            Self::Lockdep => "lockdep",
            Self::Hang => "hang",
            Self::Leak => "leak",
        }
    }
}
