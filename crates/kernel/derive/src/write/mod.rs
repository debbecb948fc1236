//! Turns a model into description text: a group of calls for each interface.
//!
//! Stored programs hold the names of calls and of unions' options. So those come only from paths,
//! registered names and numbers of the kernel's ABI, which every source and every build agree on.

mod devices;
mod families;
mod kinds;
mod lines;
mod mounts;
mod page;
mod policies;
mod requests;
mod settings;
mod sockets;
mod types;

use serde::{Deserialize, Serialize};

pub use self::families::GLOBAL_FAMILY;
pub use self::page::NO_32_BIT_CALLS;
use self::page::Page;
use crate::Texts;
use crate::model::Model;

/// A kernel's interfaces, and the descriptions of those that have any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Derived {
    pub interfaces: Vec<Interface>,
    pub texts: Texts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    pub kind: InterfaceKind,
    pub name: String,
    /// A key of [`Derived::texts`], or why it has no description.
    pub group: Result<String, String>,
    /// Its files in the guest, or the kinds of object that it makes.
    pub members: Vec<String>,
    /// The source files of its drivers, where those are known.
    pub sources: Vec<String>,
    /// The `ioctl` commands of a driver that no derived call reaches.
    pub commands: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum InterfaceKind {
    Device,
    Netlink,
    Socket,
    FileSystem,
    Settings,
}

impl InterfaceKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Netlink => "netlink",
            Self::Socket => "socket",
            Self::FileSystem => "filesystem",
            Self::Settings => "settings",
        }
    }
}

impl Derived {
    pub fn new(model: &Model) -> Self {
        let mut derived = Self::default();
        devices::add(model, &mut derived);
        families::add(model, &mut derived);
        requests::add(model, &mut derived);
        kinds::add(model, &mut derived);
        sockets::add(model, &mut derived);
        mounts::add(model, &mut derived);
        settings::add(model, &mut derived);
        (derived.interfaces).sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        derived
    }

    /// Takes a group's description away.
    pub fn withdraw(&mut self, group: &str, why: &str) {
        self.texts.0.remove(group);
        let interfaces = self.interfaces.iter_mut();
        for interface in interfaces.filter(|it| it.group.as_deref() == Ok(group)) {
            interface.group = Err(why.into());
        }
    }

    /// `id` names the group. Returns the interface, for its members and sources.
    fn describe<'m>(
        &mut self,
        model: &'m Model,
        (kind, name): (InterfaceKind, &str),
        id: &str,
        write: impl FnOnce(&mut Page<'m>),
    ) -> &mut Interface {
        let mut group = page::group_name(id);
        // Names that differ only in their marks.
        while self.texts.0.contains_key(&group) {
            group += "_";
        }
        let mut page = Page::new(model, group.clone());
        write(&mut page);
        self.texts.0.insert(group.clone(), page.finish(kind, name));
        self.list(kind, name, Ok(group))
    }

    fn list(
        &mut self,
        kind: InterfaceKind,
        name: &str,
        group: Result<String, String>,
    ) -> &mut Interface {
        let (name, members, sources) = (name.into(), Vec::new(), Vec::new());
        self.interfaces.push_mut(Interface {
            kind,
            name,
            group,
            members,
            sources,
            commands: Vec::new(),
        })
    }
}
