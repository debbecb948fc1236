//! A campaign on disk.
