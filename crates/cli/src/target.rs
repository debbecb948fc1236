//! What reports need from a campaign's own half: its code, its figures and its recording.

use std::collections::{BTreeSet, HashMap};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use base::Error;
use env::probes::Locations;
use env::recording::Recording;
use env::sources::{self, Direction, SourceKind};
use envfuzz::EnvFigures;
use kernel::repro::{C_FILE, PROGRAM_FILE, Stage};
use kernel::{FocusReport, KernelFigures, Setting};
use report::coverage::{self, Coverage};
use report::dashboard::{self, Change, Failure, HalfFigures, Held, Message, Reproduction};
use store::search::Figures;
use store::{Finding, Reader, Record, Run};
use vm::Modules;

use crate::commands::status;

const NAME_IT: &str = "give --kernel the build that the campaign ran on, or carry the corpus over \
    to another with `trapline kernel fuzz DIR --kernel K --retriage-only`";

#[derive(Default, clap::Args)]
pub struct CodeArgs {
    /// Where the campaign's kernel is now [default: where it was]
    #[arg(long, value_name = "K")]
    kernel: Option<PathBuf>,
    /// Where its modules are now: all of them, in order [default: where they were]
    #[arg(long, value_name = "FILE.ko")]
    module: Vec<PathBuf>,
    /// Where the sources are now [default: beside the kernel's build, or where they were compiled]
    #[arg(long, value_name = "FOLDER")]
    source: Option<PathBuf>,
}

pub struct Target {
    pub dir: PathBuf,
    pub code: CodeArgs,
}

impl Target {
    /// Refuses a `--kernel` or a `--source` that cannot serve.
    pub fn check_options(&self, reader: &Reader) -> anyhow::Result<()> {
        if let Some(folder) = &self.code.source {
            coverage::given_folder(folder)?;
        }
        match self.code.kernel.as_ref().or(self.code.module.first()) {
            Some(_) if Recording::exists(&self.dir) => {
                let help = "leave out --kernel and --module";
                Err(Error::bad_input("this is a recorded program's campaign")
                    .help(help)
                    .into())
            }
            Some(_) => self.kernel(reader).map(drop),
            None => Ok(()),
        }
    }

    /// Sorted. A recorded program's are those of its ELF files.
    pub fn addresses(&self, reader: &Reader) -> anyhow::Result<Vec<u64>> {
        self.check_options(reader)?;
        let claimed = reader.coverage()?;
        if claimed.is_empty() || !Recording::exists(&self.dir) {
            return Ok(claimed);
        }
        let locations = Locations::of(&envfuzz::covered_recording(&self.dir)?)?;
        let places = claimed.iter().filter_map(|it| locations.place(*it as u32));
        let places = BTreeSet::from_iter(places.map(|(path, address)| (address, path)));
        Ok(places.into_iter().map(|(address, _)| address).collect())
    }

    pub fn coverage(&self, reader: &Reader) -> anyhow::Result<Coverage> {
        self.check_options(reader)?;
        if reader.build()?.is_none() {
            let dir = self.dir.display();
            Err(Error::bad_input(format!("{dir} has no coverage yet")).help("fuzz it first"))?;
        }
        if !Recording::exists(&self.dir) {
            return Ok(Coverage::of_kernel(reader, &self.kernel(reader)?)?);
        }
        let recording = envfuzz::covered_recording(&self.dir)?;
        let locations = Locations::of(&recording)?;
        let program = recording.processes()[0].command.first();
        let name = program.and_then(|program| Path::new(program).file_name());
        let title = name.unwrap_or_default().to_string_lossy().into();
        let (place, source) = (|it| locations.place(it), self.code.source.as_deref());
        Ok(Coverage::of_program(reader, title, place, source)?)
    }

    fn kernel(&self, reader: &Reader) -> anyhow::Result<coverage::Kernel> {
        let build = reader.build()?.unwrap_or_default();
        let path = (self.code.kernel.as_deref()).unwrap_or(Path::new(&build.path));
        let refuse = |why| Error::bad_input(format!("{} {why}", path.display())).help(NAME_IT);
        if self.code.kernel.is_none() && !path.exists() {
            Err(refuse(
                "is gone, and it is the kernel that the campaign ran on",
            ))?;
        }
        let kernel = kbuild::Kernel::open(Some(path))?;
        // Modules and a blind run each add words to the identity.
        if !build.identity.starts_with(&kernel.identity()?) {
            Err(refuse(
                "is another build than the campaign ran on, so its addresses differ",
            ))?;
        }
        let stored = Setting::read(reader)?.guest.modules;
        let paths = if self.code.module.is_empty() {
            &stored
        } else {
            &self.code.module
        };
        let modules = Modules::read(&kernel, paths)?;
        if build.identity.trim_end_matches("-blind") != modules.identity(&kernel)? {
            Err(Error::bad_input(
                "these are not the modules that the campaign ran on, so their addresses differ",
            )
            .help("give each of those with --module, in the same order"))?;
        }
        let beside_vmlinux = kernel.vmlinux.as_ref().and_then(|it| it.parent());
        Ok(coverage::Kernel {
            map: kernel.symbol_map(),
            modules: modules
                .iter()
                .map(|it| (it.path.clone(), it.base))
                .collect(),
            source_tree: (self.code.source.clone()).or(kernel.headers().map(|(tree, _)| tree)),
            build_folder: beside_vmlinux.map(Path::to_owned),
            vmlinux: kernel.vmlinux,
            is_outline: false,
        })
    }
}

impl dashboard::Target for Target {
    fn coverage(&self, reader: &Reader) -> Result<Coverage, Failure> {
        Ok(self.coverage(reader)?)
    }

    fn outline(&self, reader: &Reader) -> Result<Coverage, Failure> {
        if Recording::exists(&self.dir) {
            return Ok(self.coverage(reader)?);
        }
        let kernel = coverage::Kernel {
            is_outline: true,
            ..self.kernel(reader)?
        };
        Ok(Coverage::of_kernel(reader, &kernel)?)
    }

    fn reproduction(&self, finding: &Finding) -> Reproduction {
        let present = |names: &[&'static str]| {
            Vec::from_iter(
                names
                    .iter()
                    .copied()
                    .filter(|it| finding.path.join(it).is_file()),
            )
        };
        if Recording::exists(&self.dir) {
            let files = present(&[envfuzz::CHANGES, envfuzz::SHRUNK, envfuzz::PATCH]);
            let is_done = files.contains(&envfuzz::SHRUNK);
            return Reproduction {
                stage: if is_done { "shrunk" } else { "not shrunk yet" },
                is_counted: true,
                is_done,
                files,
            };
        }
        let (stage, files) = (Stage::of(finding), present(&[PROGRAM_FILE, C_FILE]));
        Reproduction {
            stage: match stage {
                Stage::Locating if files.is_empty() => {
                    "none yet: its programs have still to be tried"
                }
                Stage::Locating => "made elsewhere, and not tried here",
                Stage::NotFound => "none: its programs did not give it again",
                Stage::ShrinkingOptions | Stage::Shrinking => "found, and still shrinking",
                Stage::Counting => "shrunk, and being counted",
                Stage::CountingC => "shrunk; its C is being counted",
                Stage::Done => "done",
            },
            is_counted: matches!(stage, Stage::Locating | Stage::CountingC | Stage::Done),
            is_done: stage == Stage::Done,
            files,
        }
    }

    fn changes(&self, finding: &Finding) -> Result<Vec<Change>, Failure> {
        let (process, excerpts) = envfuzz::excerpts(&self.dir, finding)?;
        let changes = excerpts.into_iter().map(|it| Change {
            source: it.source,
            process,
            message: it.message,
            offset: it.position,
            bytes: it.bytes,
            marks: it.marks,
        });
        Ok(changes.collect())
    }

    fn figures(&self, run: &Run) -> HalfFigures {
        let (kernel, env) = (
            KernelFigures::of(run),
            EnvFigures::of(run).unwrap_or_default(),
        );
        let restarts = "Guests that had to be replaced";
        let mutators = env.mutators.into_iter();
        HalfFigures {
            facts: status::facts(run),
            counters: vec![
                (
                    "calls_succeeded",
                    "Calls that succeeded",
                    kernel.calls_succeeded,
                ),
                ("calls_blocked", "Calls that blocked", kernel.calls_blocked),
                ("guest_restarts", restarts, kernel.guest_restarts),
            ],
            held_back: Vec::from_iter(kernel.held_back.into_iter().map(|it| Held {
                call: it.call,
                one_in: it.one_in,
                cause: it.cause,
                crashes: it.crashes,
            })),
            endings: env.endings,
            unemulated: env.unemulated,
            mutators: Vec::from_iter(mutators.map(|(name, it)| (name, it.uses, it.wins))),
        }
    }

    fn focus(&self, figures: &Figures) -> Option<String> {
        FocusReport::of(figures).map(|report| report.to_string())
    }

    fn recording(&self) -> Result<dashboard::Recording, Failure> {
        let recording = Recording::open(&self.dir)?;
        let tallies = sources::tally(&recording, |_| true)?;
        let names = tallies.iter().map(|tally| &tally.source.name);
        let (indices, mut messages) = (HashMap::<_, usize>::from_iter(names.zip(0..)), Vec::new());
        sources::messages(&recording, |message| {
            messages.push(Message {
                process: message.process,
                number: message.number,
                source: indices.get(&message.source.name).copied().unwrap_or(0),
                is_input: message.direction == Direction::In,
                call: message.call(),
                length: message.length,
                start: bytes_of(message, 0..Message::START_BYTES),
            });
            match messages.len() < dashboard::Recording::MOST_MESSAGES {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        })?;
        let processes = recording.processes().iter().map(|it| dashboard::Process {
            number: it.number,
            parent: it.parent,
            command: it.command.join(" "),
            calls: it.calls,
            ending: it.ending.to_string(),
        });
        let sources = tallies.iter().map(|it| dashboard::Source {
            name: it.source.name.to_string(),
            kind: it.source.kind.word(),
            is_library: it.source.kind == SourceKind::Library,
            input: [it.input.messages, it.input.bytes],
            output: [it.output.messages, it.output.bytes],
        });
        Ok(dashboard::Recording {
            processes: processes.collect(),
            sources: sources.collect(),
            messages,
            warnings: recording.warnings().to_vec(),
        })
    }

    fn message(&self, process: u32, number: u64, part: Range<usize>) -> Result<Vec<u8>, Failure> {
        let bytes = sources::messages(&Recording::open(&self.dir)?, |message| {
            match (message.process, message.number) == (process, number) {
                true => ControlFlow::Break(bytes_of(message, part.clone())),
                false => ControlFlow::Continue(()),
            }
        })?;
        Ok(bytes.unwrap_or_default())
    }
}

fn bytes_of(message: &sources::Message<'_>, part: Range<usize>) -> Vec<u8> {
    let all = message.parts().flatten().copied();
    all.skip(part.start).take(part.len()).collect()
}
