//! The built-in descriptions, users' own, and their constants.
