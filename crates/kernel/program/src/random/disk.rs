//! Changing a compressed disk image.

use super::dice::Dice;
use super::{Rng, bytes};
use crate::image::{deflate, inflate};

/// A larger image takes longer to compress again than a guest takes to mount it.
const LARGEST_CHANGED: u64 = 32 << 20;
const WINDOW_BYTES: usize = 64;

/// Edits a few places where the image is not blank, which is where its metadata lies. `None` if
/// it is empty or too large, or the edits left it as it was.
pub(super) fn mutated(rng: &mut Rng, stream: &[u8]) -> Option<Vec<u8>> {
    let mut image = Vec::new();
    inflate(stream, LARGEST_CHANGED, &mut image).ok()?;
    let mut windows: Vec<&mut [u8]> = image.chunks_mut(WINDOW_BYTES).collect();
    let is_used = |window: &[u8]| *window != [0; WINDOW_BYTES][..window.len()];
    if windows.iter().any(|window| is_used(window)) {
        windows.retain(|window| is_used(window));
    }
    let mut changed = false;
    for _ in 0..=rng.magnitude(7) {
        let at = rng.index(windows.len());
        let window = windows.get_mut(at)?;
        let mut new = window.to_vec();
        changed |= bytes::overwrite(rng, &mut new);
        window.copy_from_slice(&new);
    }
    changed.then(|| deflate(&image))
}
