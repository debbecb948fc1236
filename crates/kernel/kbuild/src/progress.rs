//! What a build tells its caller while it runs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Unpacking,
    Mirroring,
    Seeding,
    Configuring,
    Compiling,
    Linking,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting for another build of this source",
            Self::Unpacking => "unpacking the source",
            Self::Mirroring => "copying the source",
            Self::Seeding => "copying the nearest build",
            Self::Configuring => "configuring",
            Self::Compiling => "compiling",
            Self::Linking => "linking",
        }
    }
}

#[derive(Clone, Debug)]
pub struct BuildProgress {
    pub stage: Stage,
    /// Objects compiled, or files copied.
    pub done: u64,
    /// An estimate, never below `done`, or 0 in a stage that counts nothing. An incremental
    /// build ends well short of it.
    pub total: u64,
    /// Something to tell the user, such as an option that did not survive.
    pub warning: Option<String>,
    /// A choice that was made for the user.
    pub note: Option<String>,
}

impl BuildProgress {
    pub(crate) fn at(stage: Stage) -> Self {
        Self {
            stage,
            done: 0,
            total: 0,
            warning: None,
            note: None,
        }
    }

    pub(crate) fn note(text: &str) -> Self {
        Self {
            note: Some(text.to_owned()),
            ..Self::at(Stage::Configuring)
        }
    }
}
