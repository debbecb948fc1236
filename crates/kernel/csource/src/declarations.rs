//! What the statements of a file refer to by name.

use crate::names::Constants;
use crate::structs::Structs;
use crate::variables::Variables;

/// Grows as statements are written.
pub struct Declarations {
    pub constants: Constants,
    pub structs: Structs,
    /// Of the program that is being written.
    pub variables: Variables,
}
