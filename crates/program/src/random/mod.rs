//! Everything that takes chances: generating programs and mutating them.

mod arguments;
mod builder;
mod bytes;
mod change;
mod dice;
mod generate;
mod handles;
mod ints;
mod mutate;
mod scope;
mod splice;
mod table;

pub use generate::generate;
pub use mutate::mutate;
pub use table::{CallTable, NoCalls};

pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;
