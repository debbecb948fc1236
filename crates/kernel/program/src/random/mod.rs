//! Generating programs and mutating them: everything that draws random numbers.

mod amend;
mod arguments;
mod blend;
mod builder;
mod burst;
mod bytes;
mod chain;
mod change;
mod code;
mod dice;
mod disk;
mod episode;
mod generate;
mod good;
mod handles;
mod ints;
mod maker;
mod mutate;
mod mutators;
mod picker;
mod race;
mod scope;
mod splice;
mod table;
mod taught;
mod thread;

pub use chain::{LONGEST_CHAIN, Typing};
pub use episode::Episode;
pub use generate::{generate, mutate};
pub use good::GoodArguments;
pub use maker::Maker;
pub use mutators::{Mutator, Mutators};
pub use picker::Picker;
pub use table::{COMPAT_SHARE, CallTable};

pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;
