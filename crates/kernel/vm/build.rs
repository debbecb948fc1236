//! Builds the agent, for this crate to embed.

fn main() {
    payload::build("agent", &["protocol/src"], &[], &[]);
}
