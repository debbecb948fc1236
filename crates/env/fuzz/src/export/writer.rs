//! Turning a patch's inputs into files, and into the plan that gives them to the program.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use base::Context;
use env::sources::{Moved, PathUse, SourceKind};
use patch::{Direction, Flow, Kind, MAX_DATA, Message, Messages, Patch, Step};
use store::Finding;

use super::needs::Needs;
use super::plan::{Place, Plan, Word, holds, plain};
use crate::Result;
use crate::numbering::is_of_launch;

/// What lies here is left where it is, unless the patch changes it.
const SYSTEM: [&str; 7] = ["/dev", "/etc", "/lib", "/lib64", "/proc", "/sys", "/usr"];
/// How long a server may take over its last input.
const LAST_SECONDS: &str = "5";

/// How far a source has got in one direction.
#[derive(Default)]
struct Progress {
    /// Bytes that were read, or calls that wrote.
    moved: u64,
    /// The launcher's name for its pipe or connection.
    id: Option<String>,
}

struct Writer<'a> {
    plan: Plan,
    needs: &'a Needs,
    folder: &'a Path,
    names: HashSet<String>,
    progress: HashMap<(Arc<str>, bool), Progress>,
    /// The paths that the program has spelt from the root.
    absolute: BTreeSet<String>,
    ids: usize,
}

impl Plan {
    /// Writes the inputs to `folder`.
    pub fn write(needs: &Needs, finding: &Finding, folder: &Path) -> Result<Self> {
        fs::create_dir(folder).cannot("write the inputs")?;
        let (dealings, invocation) = (&needs.dealings, &needs.dealings.invocation);
        let executed = Path::new(&dealings.folder).join(&invocation.executed);
        // A program may go by the name of a link to it.
        let is_same = executed
            .canonicalize()
            .is_ok_and(|it| it == invocation.program);
        let mut writer = Writer {
            plan: Self {
                program: if is_same {
                    executed.components().collect()
                } else {
                    invocation.program.clone()
                },
                arguments: invocation.arguments.iter().skip(1).cloned().collect(),
                environment: (invocation.environment.iter())
                    .filter(|variable| holds(variable, "="))
                    .cloned()
                    .collect(),
                folder: dealings.folder.clone(),
                ..Self::default()
            },
            needs,
            folder,
            names: HashSet::new(),
            progress: HashMap::new(),
            absolute: BTreeSet::new(),
            ids: 0,
        };
        writer.add_messages()?;
        Ok(writer.finish(finding.kind == env::fault::Kind::Hang.name()))
    }
}

impl Writer<'_> {
    fn add_messages(&mut self) -> Result<()> {
        let (needs, mut processes) = (self.needs, BTreeMap::new());
        let all = &needs.dealings.messages;
        for process in all.iter().map(|it| it.process).chain([needs.patch.process]) {
            if let std::collections::btree_map::Entry::Vacant(place) = processes.entry(process) {
                let messages = needs.recording.messages(process)?;
                let patch = Some(needs.patch.clone()).filter(|it| it.process == process);
                place.insert((
                    messages.flows(),
                    messages,
                    patch.unwrap_or(Patch::new(process, 0)),
                ));
            }
        }
        let with_message = |moved: &'_ Moved| processes[&moved.process].1.get(moved.number);
        let sources = all.iter().enumerate();
        let last = HashMap::<_, _>::from_iter(
            sources.filter_map(|(at, it)| Some((&with_message(it)?.source, at))),
        );
        for (index, moved) in all.iter().enumerate() {
            let ((flows, messages, patch), Some(message)) =
                (&processes[&moved.process], with_message(moved))
            else {
                continue;
            };
            let flow = flows
                .iter()
                .find(|it| it.numbers.binary_search(&message.number).is_ok());
            let is_file = matches!(message.kind, Kind::File | Kind::Mapping);
            if let Some(flow) = flow.filter(|flow| is_file || flow.is_file) {
                self.add_file(moved, message, flow, messages, patch)?;
            } else {
                self.add_transfer(moved, message, &patch.delivery(message, messages), patch)?;
                if let Some(id) = self
                    .id_of(message)
                    .filter(|_| last[&message.source] == index)
                {
                    self.plan.step("close", plain(id), plain("-"));
                }
            }
        }
        let (flows, messages, patch) = &processes[&needs.patch.process];
        for flow in flows.iter().filter(|it| it.is_touched_by(patch)) {
            if flow.messages(messages).any(is_of_launch) {
                self.plan
                    .set_launch_value(&flow.source, flow.bytes(patch, messages));
            }
        }
        Ok(())
    }

    fn progress(&mut self, message: &Message) -> &mut Progress {
        let key = (message.source.clone(), message.direction == Direction::In);
        self.progress.entry(key).or_default()
    }

    fn id_of(&self, message: &Message) -> Option<String> {
        self.progress
            .get(&(message.source.clone(), true))?
            .id
            .clone()
    }

    /// A new file in `inputs`, with a harmless name that resembles `wanted`.
    fn create(&mut self, wanted: &str) -> Result<(String, File)> {
        let tame = |it: char| {
            if it.is_ascii_alphanumeric() || "._".contains(it) {
                it
            } else {
                '-'
            }
        };
        let own = String::from_iter(
            wanted
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .chars()
                .map(tame)
                .take(100),
        );
        let own = own.trim_start_matches(['.', '-']);
        let numbered = (2..).map(|number| format!("{number}-{own}"));
        let mut names = (!own.is_empty())
            .then(|| own.to_owned())
            .into_iter()
            .chain(numbered);
        let name = names
            .find(|name| self.names.insert(name.clone()))
            .unwrap_or_default();
        self.plan.inputs += 1;
        let file = File::create_new(self.folder.join(&name)).cannot("write the inputs")?;
        Ok((name, file))
    }

    fn write_flow(&mut self, flow: &Flow, messages: &Messages, patch: &Patch) -> Result<String> {
        let ((name, file), size) = (self.create(&flow.source)?, flow.size(patch, messages));
        let written = match flow.is_file {
            // What the recording never saw stays a hole.
            true => (0..size).step_by(MAX_DATA).try_for_each(|start| {
                let part = flow.part(patch, messages, start..size.min(start + MAX_DATA as u64));
                match part.iter().all(|byte| *byte == 0) {
                    true => Ok(()),
                    false => file.write_all_at(&part, start),
                }
            }),
            false => file.write_all_at(&flow.bytes(patch, messages), 0),
        };
        written
            .and_then(|()| file.set_len(size))
            .cannot("write the inputs")?;
        Ok(name)
    }

    fn add_file(
        &mut self,
        moved: &Moved,
        message: &Message,
        flow: &Flow,
        messages: &Messages,
        patch: &Patch,
    ) -> Result<()> {
        let (survey, source) = (&self.needs.recording.survey, &*message.source);
        let ([path, _], is_absolute) = (survey.paths(source), source.starts_with('/'));
        // The loader reads a library's head before it maps it.
        let is_library = self.needs.dealings.libraries.contains(source);
        let is_installed = is_system(&path) || survey.owner(source).is_some();
        let is_left = is_absolute && is_installed && !flow.is_touched_by(patch);
        let is_made = self.needs.dealings.paths.get(&path) == Some(&PathUse::Made);
        let target = match moved.inherited {
            Some(descriptor) => {
                if message.direction == Direction::In
                    && !self.plan.redirections.contains_key(&descriptor)
                {
                    let name = self.write_flow(flow, messages, patch)?;
                    self.plan.redirections.insert(descriptor, name);
                }
                match self.plan.redirections.get(&descriptor) {
                    Some(name) => Word::Input(name.clone()),
                    None => plain(moved.descriptor),
                }
            }
            None if is_library => {
                self.plan
                    .places
                    .extend((!is_absolute).then_some((path, Place::Link)));
                return Ok(());
            }
            None if is_left
                && (message.direction == Direction::In || path.starts_with("/dev/")) =>
            {
                return Ok(());
            }
            None => {
                let is_placed = matches!(
                    self.plan.places.get(&path),
                    Some(Place::Input(_) | Place::Link)
                );
                if message.direction == Direction::In && !is_made && !is_placed {
                    let name = self.write_flow(flow, messages, patch)?;
                    self.plan.places.insert(path.clone(), Place::Input(name));
                }
                self.absolute.extend(is_absolute.then(|| path.clone()));
                self.plan
                    .places
                    .entry(path.clone())
                    .or_insert(Place::Output);
                Word::Placed(path)
            }
        };
        let steps = patch.steps(message.number).unwrap_or(&[Step::Recorded]);
        let only_fails = steps
            .iter()
            .all(|it| matches!(it, Step::Error(_) | Step::Recorded));
        if message.direction == Direction::In && flow.is_file && !only_fails
            || message.kind == Kind::Mapping && steps.iter().any(|it| matches!(it, Step::Error(_)))
        {
            self.plan.warnings.insert(format!(
                "the finding needs {source} to change while it is read, or its mapping to fail, which run.sh does not bring about"
            ));
        }
        for step in steps {
            self.add_fault(message, &target, step);
        }
        Ok(())
    }

    /// Has the launcher bring about an error or a short write, or else counts what the step moves.
    fn add_fault(&mut self, message: &Message, target: &Word, step: &Step) {
        let (source, is_input) = (&message.source, message.direction == Direction::In);
        let verb = if is_input { "read" } else { "write" };
        let (value, note) = match step {
            Step::Error(number) => {
                let name = base::errno::name(*number);
                (
                    -i64::from(*number),
                    format!("a {verb} on {source} to fail with {name}"),
                )
            }
            Step::Short(most) if !is_input => {
                (i64::from(*most), format!("a short write on {source}"))
            }
            _ => {
                let length = step.bytes(message).map_or(0, <[u8]>::len) as u64;
                return self.progress(message).moved += if is_input { length } else { 1 };
            }
        };
        let rule = format!("{}:{value}", self.progress(message).moved);
        self.progress(message).moved += u64::from(value > 0);
        self.plan.step(verb, target.clone(), plain(rule));
        self.plan.notes.insert(format!(
            "the finding needs {note}, which launch.c brings about"
        ));
    }

    /// The step that makes the pipe or connection of a source, unless it is the program's own.
    fn opening(&mut self, moved: &Moved, message: &Message) -> Option<(&'static str, Word)> {
        if let Some(descriptor) = moved.inherited {
            let verb = if message.kind == Kind::Pipe {
                "pipe"
            } else {
                "pair"
            };
            return (message.direction == Direction::In).then(|| (verb, plain(descriptor)));
        }
        let (scheme, ends) = message.source.split_once(':')?;
        let own = ends.split_once('@').filter(|(peer, _)| !peer.is_empty());
        let is_served = moved.kind == SourceKind::Accepted || scheme == "udp" && own.is_some();
        let verb = if is_served { "connect" } else { "accept" };
        let end = own.map_or(ends, |(peer, own)| if is_served { own } else { peer });
        if scheme == "unix" {
            // The system's services are there natively too, and their paths are taken.
            let is_service =
                !is_served && (end.starts_with("/run/") || end.starts_with("/var/run/"));
            return (message.kind == Kind::Stream && !is_service)
                .then(|| (verb, plain(format!("unix:{end}"))));
        }
        let address: SocketAddr = end
            .parse()
            .ok()
            .filter(|_| matches!(scheme, "tcp" | "udp"))?;
        if !is_served && !address.ip().is_loopback() && !self.plan.has_step("reroute") {
            self.plan.step("reroute", plain("-"), plain("-"));
        }
        let is_chosen = !is_served || self.needs.dealings.ports.contains(&address.port());
        let port = if is_chosen { address.port() } else { 0 };
        let version = if address.is_ipv6() { "6" } else { "" };
        Some((verb, plain(format!("{scheme}{version}:{port}"))))
    }

    fn add_transfer(
        &mut self,
        moved: &Moved,
        message: &Message,
        delivery: &[Step],
        patch: &Patch,
    ) -> Result<()> {
        let (source, target) = (&message.source, plain(moved.descriptor));
        if self.id_of(message).is_none()
            && let Some((verb, what)) = self.opening(moved, message)
        {
            let id = self.ids.to_string();
            self.ids += 1;
            self.plan.step(verb, plain(&id), what);
            self.progress.entry((source.clone(), true)).or_default().id = Some(id);
        }
        let id = self.id_of(message);
        let mut limits = Vec::new();
        for step in delivery {
            match (step, &id) {
                (Step::Data(_), Some(id)) if message.direction == Direction::Out => {
                    let reply = [plain("reply"), plain(id), plain("-")];
                    if self
                        .plan
                        .steps
                        .last()
                        .is_some_and(|last| last[0] == plain("send"))
                    {
                        self.plan.steps.push(reply);
                    }
                }
                (Step::Short(most), _) => limits.push(*most as usize),
                (Step::Data(bytes), Some(id)) => {
                    self.send(id, message, bytes, &std::mem::take(&mut limits))?
                }
                _ => {}
            }
            self.add_fault(message, &target, step);
        }
        let changes_bytes = || {
            delivery
                .iter()
                .any(|it| matches!(it, Step::Data(bytes) if *bytes != message.bytes))
        };
        if id.is_none() && patch.touches(message.number) && changes_bytes() {
            self.plan.warnings.insert(format!(
                "the finding needs other bytes from {source}, which run.sh cannot give"
            ));
        }
        Ok(())
    }

    /// Sends bytes in parts of at most these lengths, and then the rest.
    fn send(
        &mut self,
        id: &str,
        message: &Message,
        mut bytes: &[u8],
        limits: &[usize],
    ) -> Result<()> {
        for limit in limits.iter().chain([&usize::MAX]) {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(*limit));
            if !part.is_empty() || message.kind == Kind::Datagram {
                let wanted = if message.kind == Kind::Pipe {
                    "stdin".into()
                } else {
                    format!("peer-{id}")
                };
                let (name, file) = self.create(&wanted)?;
                file.write_all_at(part, 0).cannot("write the inputs")?;
                self.plan.step("send", plain(id), Word::Input(name));
            }
        }
        Ok(())
    }

    fn finish(mut self, is_hang: bool) -> Plan {
        let (dealings, plan) = (&self.needs.dealings, &mut self.plan);
        let is_here =
            |path: &str| !is_system(path) && Path::new(path).starts_with(&dealings.folder);
        for (path, found) in dealings.paths.iter().filter(|(path, _)| is_here(path)) {
            let place = match found {
                PathUse::Folder => Place::Folder,
                PathUse::Found => Place::Empty,
                PathUse::Made => Place::Output,
            };
            let known = plan.places.entry(path.clone()).or_insert(Place::Output);
            if matches!(known, Place::Output) {
                *known = place;
            }
        }
        for path in self.absolute.iter().rev() {
            match plan
                .arguments
                .iter()
                .chain(&plan.environment)
                .any(|it| holds(it, path))
            {
                true => plan.spelt.push(path.clone()),
                false => plan.step("path", plain(path), Word::Placed(path.clone())),
            }
        }
        let count = |verb| {
            plan.steps
                .iter()
                .filter(|step| step[0] == plain(verb))
                .count()
        };
        if count("pipe") == 1 && count("send") > 1 {
            let note = "the finding needs short reads of its input, which launch.c brings about";
            plan.notes.insert(note.into());
        }
        if plan.has_step("connect") || plan.has_step("accept") {
            plan.notes
                .insert("launch.c plays the program's peers, on loopback".into());
            if !is_hang {
                plan.step("end", plain("-"), plain(LAST_SECONDS));
            }
        }
        if dealings.forks {
            plan.step("watch", plain("-"), plain("-"));
        }
        if let [[verb, _, descriptor], [_, _, Word::Input(name)], _] = &plan.steps[..]
            && (verb, descriptor) == (&plain("pipe"), &plain(0))
        {
            plan.piped = Some(name.clone());
            plan.steps.clear();
        } else if matches!(&plan.steps[..], [[verb, _, descriptor], _] if (verb, descriptor) == (&plain("pipe"), &plain(0)))
        {
            plan.steps.clear();
        }
        self.plan
    }
}

fn is_system(path: &str) -> bool {
    SYSTEM
        .iter()
        .any(|place| Path::new(path).starts_with(place))
}
