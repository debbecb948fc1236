//! What a filter looks for. `assets/coverage.js` reads its own field in the same way.

/// In lower case, and without what surrounds a name where people copy it from.
pub struct Wanted(String);

impl Wanted {
    pub fn new(typed: &str) -> Self {
        let name = typed.trim().trim_start_matches("? ");
        let name = name
            .split_once("+0x")
            .map_or(name, |(function, _)| function);
        Self(name.strip_suffix("()").unwrap_or(name).to_lowercase())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn is_anything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_in(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.0)
    }

    pub fn is(&self, text: &str) -> bool {
        text.to_lowercase() == self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_names_are_found() {
        for typed in [
            " EventFD_write\t",
            "eventfd_write()",
            " ? eventfd_write+0x1a/0x200 [module]",
        ] {
            assert!(Wanted::new(typed).is("eventfd_write"), "{typed}");
        }
        assert!(Wanted::new("  ").is_anything());
    }
}
