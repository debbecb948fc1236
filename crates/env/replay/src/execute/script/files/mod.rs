//! The files of one image, each with the one content that explains what the recording saw of it.

mod model;
mod names;
mod tracker;

use std::collections::BTreeMap;
use std::io;

use env_protocol::script::{Medium, Status};
pub use model::Model;
use model::{Fact, Sighting};
pub use tracker::{CallView, Tracker};

use super::objects::Draft;
use super::sealed::Unsealed;

pub struct File {
    pub model: Model,
    pub status: Status,
    /// The objects that lead to it.
    pub objects: Vec<u32>,
    /// The events that got its status by a path.
    pub asked_at: Vec<u32>,
}

impl File {
    fn new(objects: Vec<u32>, sightings: &[Sighting], script: &mut Unsealed) -> io::Result<Self> {
        let status = sightings.iter().find_map(|it| match it.fact {
            Fact::Is(status) => Some(status),
            _ => None,
        });
        let by_path = sightings.iter().filter(|it| it.object.is_none());
        Ok(Self {
            model: Model::explain(sightings, script)?,
            status: status.unwrap_or_default(),
            objects,
            asked_at: by_path.map(|it| it.event).collect(),
        })
    }
}

impl Tracker {
    pub fn finish(mut self, drafts: &[Draft], script: &mut Unsealed) -> io::Result<Vec<File>> {
        let mut groups = BTreeMap::<_, (Vec<u32>, Vec<Sighting>)>::new();
        let files = (0..)
            .zip(drafts)
            .filter(|(_, it)| it.medium == Medium::File);
        for (object, _) in files {
            let node = self.names.of_object(object);
            let (objects, _) = groups.entry(self.names.root(node)).or_default();
            objects.push(object);
        }
        for (node, sighting) in self.sightings {
            if let Some((_, sightings)) = groups.get_mut(&self.names.root(node)) {
                sightings.push(sighting);
            }
        }
        let mut files = Vec::new();
        for (objects, sightings) in groups.into_values() {
            let whole = File::new(objects, &sightings, script)?;
            if whole.model.is_steady || whole.model.is_shared || whole.objects.len() == 1 {
                files.push(whole);
                continue;
            }
            // Another process may have changed it between two opens.
            let mut each = BTreeMap::from_iter(whole.objects.iter().map(|&it| (it, Vec::new())));
            let mut owner = whole.objects[whole.objects.len() - 1];
            for sighting in sightings.into_iter().rev() {
                owner = sighting.object.unwrap_or(owner);
                each.entry(owner).or_default().push(sighting);
            }
            for (object, mut sightings) in each {
                sightings.reverse();
                files.push(File::new(vec![object], &sightings, script)?);
            }
        }
        Ok(files)
    }
}
