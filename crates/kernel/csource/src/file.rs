//! The file as a whole.

use kernel_protocol::Effects;
use syzlang::Target;

use crate::calls::Writer;
use crate::needs::Need;
use crate::plan::{Plan, Worker};
use crate::support::Support;
use crate::text::comment;
use crate::{CONFIRMATION, Options, Part, Sandbox};

const KERNEL_OPTIONS: [(Need, &str); 5] = [
    (Need::Compat, "IA32_EMULATION"),
    (
        Need::Faults,
        "FAULT_INJECTION_DEBUG_FS, FAILSLAB, FAIL_PAGE_ALLOC",
    ),
    (Need::Namespaces, "USER_NS, NET_NS, IPC_NS, UTS_NS"),
    (Need::Tap, "TUN"),
    (Need::Images, "BLK_DEV_LOOP, and Linux 5.8 or later"),
];

/// The functions at the end of the file.
#[derive(Default)]
struct Functions {
    text: String,
    /// The part of it that holds no name from a description.
    own: String,
}

pub fn write(target: &Target, parts: &[Part<'_>], options: &Options) -> String {
    let plan = Plan::new(target, parts, options);
    let calls = |worker: &Worker| -> usize {
        let own = parts[worker.programs.clone()].iter();
        own.map(|part| part.program.calls.len()).sum::<usize>() * worker.rounds as usize
    };
    let outcomes = plan.workers.iter().map(calls).max().unwrap_or(1);
    let support = Support::new(&plan.needs, outcomes);
    let mut writer = Writer::new(&support);
    let name = |base: &str, index: usize, count: usize| match count {
        1 => base.to_owned(),
        _ => format!("{base}_{}", index + 1),
    };
    let (mut functions, mut starts) = (Functions::default(), Vec::new());
    for (number, worker) in plan.workers.iter().enumerate() {
        let is_plain = worker.programs.len() == 1 && worker.rounds == 1;
        let (mut start, mut round) = (String::new(), Vec::new());
        for index in worker.programs.clone() {
            start = name("program", index, parts.len());
            let label = options.print_results.then(|| format!("{start} "));
            let calls = writer.statements(target, &parts[index], label.as_deref());
            let mut opening = Vec::new();
            if is_plain {
                opening.clone_from(&worker.opening);
            }
            if parts[index].all_effects().has(Effects::TAP) {
                opening.push("attach_tap();".into());
            }
            let ending =
                Vec::from_iter((parts[index].threads() > 0).then(|| "join_threads();".into()));
            functions.add(
                &format!("static void {start}(void)"),
                &opening,
                &calls,
                &ending,
            );
            round.extend([format!("{start}();"), "clean_up();".into()]);
        }
        if !is_plain {
            start = name("programs", number, plan.workers.len());
            let body = [worker.opening.clone(), repeated(worker.rounds, round)].concat();
            functions.add(&format!("static void {start}(void)"), &body, "", &[]);
        }
        starts.push(match plan.needs.has(Need::Keeper) {
            true => format!("run({start});"),
            false => format!("{start}();"),
        });
    }
    let main = main_body(&plan, starts, options);
    functions.add("int main(int argc, char **argv)", &main, "", &[]);

    functions
        .own
        .extend(writer.functions.iter().flat_map(|&name| [" ", name]));
    let structs = &writer.declared.structs.definitions;
    let (support, defined) =
        support.select(&functions.own, &format!("{structs}{}", functions.text));
    let mut file = opening_comment(&plan, parts.len(), options) + &support;
    file += "\n/* The reproducer itself starts here. */\n";
    let constants = writer.declared.constants.definitions(target, &defined);
    if !constants.is_empty() {
        file += &format!("\n{constants}");
    }
    if !structs.is_empty() {
        file +=
            "\n/* Padding is spelled out, and a union is shown as the option that it holds. */\n";
        file += &format!("#pragma pack(1)\n{structs}");
    }
    file + &functions.text
}

impl Functions {
    fn add(&mut self, signature: &str, opening: &[String], calls: &str, ending: &[String]) {
        let (opening, ending) = (indented(opening), indented(ending));
        let paragraphs = [&opening, calls, &ending].into_iter();
        let paragraphs: Vec<_> = paragraphs.filter(|it| !it.is_empty()).collect();
        self.text += &format!("\n{signature}\n{{\n{}}}\n", paragraphs.join("\n"));
        self.own += &(opening + &ending);
    }
}

fn indented(statements: &[String]) -> String {
    let lines = statements.iter().flat_map(|statement| statement.lines());
    lines.map(|line| format!("\t{line}\n")).collect()
}

fn repeated(rounds: u32, statements: Vec<String>) -> Vec<String> {
    let head = format!("for (long round = 0; round < {rounds}; round++)");
    match (rounds, statements.len()) {
        (1, _) => statements,
        (_, 1) => vec![format!("{head}\n{}", indented(&statements))],
        _ => vec![format!("{head} {{\n{}}}", indented(&statements))],
    }
}

fn main_body(plan: &Plan, starts: Vec<String>, options: &Options) -> Vec<String> {
    let mut body = vec![format!(
        "if (argc != 2 || __builtin_strcmp(argv[1], \"{CONFIRMATION}\") != 0) {{\n\
         \tdprintf(2, \"This program may crash the kernel and destroy data.\\n\"\n\
         \t\t\"If you can throw this machine away, pass {CONFIRMATION}.\\n\");\n\
         \treturn 2;\n\
         }}"
    )];
    body.extend(options.shows_races.then(|| "watch_for_races();".into()));
    body.extend(options.shows_leaks.then(|| "watch_for_leaks();".into()));
    body.extend(plan.opening.iter().cloned());
    body.extend(repeated(plan.rounds, starts));
    if !options.linger.is_zero() {
        let microseconds = options.linger.as_micros().min(i64::MAX as u128);
        if !plan.needs.has(Need::Keeper) {
            body.push("close_descriptors();".into());
        }
        body.push(format!("nap({microseconds});"));
    }
    body.push("return 0;".into());
    body
}

fn opening_comment(plan: &Plan, programs: usize, options: &Options) -> String {
    let mut lines: Vec<String> = options.title.iter().map(|title| comment(title)).collect();
    lines.extend(options.title.as_ref().map(|_| String::new()));
    let usage = format!(
        "This program may crash the kernel. Run it only in a machine that you can throw away, as\n\
         root, on x86-64, with /dev, /proc and /sys mounted:\n\
         \n\
         \tgcc -static -o repro repro.c\n\
         \t./repro {CONFIRMATION}\n\
         \n\
         Written by trapline. The calls are at the end of the file, in {}.",
        match programs {
            1 => "program()".into(),
            _ => format!("program_1() to program_{programs}()"),
        }
    );
    lines.extend(usage.lines().map(Into::into));
    lines.extend(match options.sandbox {
        Sandbox::None => None,
        Sandbox::User => Some("They are made by a user with no capabilities.".into()),
        Sandbox::Namespace => Some("They are made by the root of a new user namespace.".into()),
    });
    let needed = KERNEL_OPTIONS
        .iter()
        .filter(|(need, _)| plan.needs.has(*need));
    lines.extend(needed.map(|(_, options)| format!("The kernel needs {options}.")));
    if options.shows_leaks {
        lines.push("The kernel needs DEBUG_KMEMLEAK, and kmemleak=on on its command line.".into());
        lines.push(
            "After some seconds the program prints what has leaked, and exits with 1.".into(),
        );
    }
    if options.shows_races {
        lines.push("The kernel needs KCSAN, and two processors.".into());
    }
    lines.extend(options.notes.iter().map(|note| comment(note)));
    let lines = lines.iter().map(|line| match line.chars().next() {
        None | Some('\t') => format!(" *{line}\n"),
        _ => format!(" * {line}\n"),
    });
    format!("/*\n{} */\n", lines.collect::<String>())
}
