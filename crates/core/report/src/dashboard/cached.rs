//! A value that is kept for longer, the more it took to work out.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub struct Cached<T> {
    /// From what a value cost, how long it is kept.
    lifetime: fn(Duration) -> Duration,
    kept: Mutex<Option<(T, Instant, Duration)>>,
}

impl<T: Clone> Cached<T> {
    pub fn new(lifetime: fn(Duration) -> Duration) -> Self {
        let kept = Mutex::new(None);
        Self { lifetime, kept }
    }

    pub fn forget_if(&self, is_outdated: impl FnOnce(&T) -> bool) {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(value, ..)| is_outdated(value));
    }

    /// Callers take turns, so several requests never do the same work at once.
    pub fn get<E>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(_, since, lifetime)| since.elapsed() >= *lifetime);
        if let Some((value, ..)) = &*kept {
            return Ok(value.clone());
        }
        let began = Instant::now();
        let value = work()?;
        let lifetime = (self.lifetime)(began.elapsed());
        *kept = Some((value.clone(), Instant::now(), lifetime));
        Ok(value)
    }
}
