//! Reads a kernel's C well enough to learn what its interfaces take.
//!
//! A compiler reads every header again for each file, which takes minutes for a kernel. This reader
//! takes each header once, and parses a function's body only when asked. It passes over whatever it
//! does not understand.

mod ast;
mod constant;
mod declarations;
mod expand;
mod expressions;
mod files;
mod lexer;
mod parser;
mod program;
mod statements;
#[cfg(test)]
mod tests;
mod types;

pub use ast::{Expr, Function, Key, Object, Stmt, Variable};
pub use constant::{binary, unary};
pub use program::{Program, Scope};
pub use types::{Member, Record, Ty};
