//! A half's own records in a campaign, beside programs and claims.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Batch, Campaign, Reader, Result, Scope};

/// A record is JSON under a name that ends in its version. Fields may be added, with a default.
/// Any other change needs a new name, and a way to read the old one.
pub trait Record: Serialize + DeserializeOwned + Default {
    const NAME: &'static str;
    const SCOPE: Scope;

    /// The store has checked the bytes. A record holds nothing that cannot be learned again.
    fn decode(bytes: Option<Vec<u8>>) -> Self {
        bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn load(campaign: &mut Campaign) -> Result<Self> {
        Ok(Self::decode(campaign.state(Self::SCOPE, Self::NAME)?))
    }

    fn read(reader: &Reader) -> Result<Self> {
        Ok(Self::decode(reader.state(Self::SCOPE, Self::NAME)?))
    }

    fn save(&self, batch: &mut Batch) {
        self.save_as(Self::NAME.into(), batch);
    }

    /// For a kind of which there are many. Their names start with [`Self::NAME`].
    fn save_as(&self, name: String, batch: &mut Batch) {
        if let Ok(bytes) = serde_json::to_vec(self) {
            batch.states.push((Self::SCOPE, name, bytes));
        }
    }
}
