//! The dashboard over real connections, on campaigns with hostile contents.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use store::search::{Call, Chooser, Figures};
use store::{Batch, Build, Campaign, Finding, Generation, Mode, Occurrence, Program, Reader};
use tempfile::TempDir;
use trapline_report::coverage::Coverage;
use trapline_report::dashboard::{
    Access, Change, Failure, HalfFigures, Listener, Message, Process, Recording, Reproduction,
    Server, Source, Target,
};

const MARKUP: &str = "</pre></title>\"><img src=x>";
const SECRET: &str = "not for the dashboard";

/// A recording in which every text is markup.
struct Hostile;

impl Target for Hostile {
    fn coverage(&self, _: &Reader) -> Result<Coverage, Failure> {
        Err(MARKUP.into())
    }

    fn reproduction(&self, _: &Finding) -> Reproduction {
        Reproduction {
            files: vec!["repro.c"],
            ..Reproduction::default()
        }
    }

    fn changes(&self, _: &Finding) -> Result<Vec<Change>, Failure> {
        Ok(vec![Change {
            source: MARKUP.into(),
            process: 1,
            message: 1,
            offset: 0,
            bytes: MARKUP.into(),
            marks: vec![0..1, 2..3],
        }])
    }

    fn figures(&self, _: &store::Run) -> HalfFigures {
        HalfFigures {
            facts: vec![("kernel", MARKUP.into())],
            endings: [(MARKUP.into(), 1)].into(),
            unemulated: [(MARKUP.into(), 1)].into(),
            ..HalfFigures::default()
        }
    }

    fn focus(&self, _: &Figures) -> Option<String> {
        Some(MARKUP.into())
    }

    fn recording(&self) -> Result<Recording, Failure> {
        let message = |number| Message {
            process: 1,
            number,
            call: MARKUP.into(),
            start: MARKUP.into(),
            ..Message::default()
        };
        Ok(Recording {
            processes: vec![Process {
                command: MARKUP.into(),
                ..Process::default()
            }],
            sources: vec![Source {
                name: MARKUP.into(),
                ..Source::default()
            }],
            messages: (1..=250).map(message).collect(),
            warnings: vec![MARKUP.into()],
        })
    }

    fn message(&self, _: u32, _: u64, _: std::ops::Range<usize>) -> Result<Vec<u8>, Failure> {
        Ok(MARKUP.into())
    }
}

struct Served {
    _server: Server,
    address: String,
    finding: Finding,
    campaign: Campaign,
    root: TempDir,
}

impl Served {
    fn new(mode: Mode) -> Self {
        Self::for_users(mode, Some(Access::owner()))
    }

    fn for_users(mode: Mode, users: Option<Vec<u32>>) -> Self {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("campaign");
        let mut campaign = Campaign::create_new(&dir, mode).unwrap();
        (campaign.use_build(&Build::default(), Generation::Latest)).unwrap();
        campaign.save(&contents()).unwrap();
        let occurrence = Occurrence {
            title: MARKUP,
            kind: MARKUP,
            report: MARKUP,
            console: MARKUP,
            ..Occurrence::default()
        };
        let finding = campaign.record_finding(&occurrence).unwrap();
        let listener = Listener::bind("127.0.0.1:0".parse().ok()).unwrap();
        let address = listener.url().replace("http://", "").replace('/', "");
        let hosts = vec!["lab.example".into()];
        let server = listener.serve(&dir, Access { users, hosts }, Box::new(Hostile));
        Self {
            _server: server.unwrap(),
            address,
            finding,
            campaign,
            root,
        }
    }

    /// The status code, and the whole answer.
    fn send(&self, head: &str) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let request = format!("{head}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer)
    }

    fn get(&self, path: &str) -> (u16, String) {
        loop {
            let answer = self.send(&format!("GET {path} HTTP/1.1\r\nHost: {}", self.address));
            let is_coming = |word| answer.1.contains(&format!("data-refresh=\"{word}\""));
            if !is_coming("soon") && !is_coming("reload") {
                return answer;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    #[track_caller]
    fn page(&self, path: &str) -> String {
        let (code, answer) = self.get(path);
        assert_eq!(code, 200, "{path}: {answer}");
        answer
    }
}

fn contents() -> Batch {
    let program = |id| Program {
        id,
        text: format!("call{id}()\n{MARKUP}\n"),
        ..Program::default()
    };
    let mut status = store::Status::default();
    (status.run.seconds, status.run.executions) = (2.0, 30);
    status.run.executions_by_purpose.insert(MARKUP.into(), 30);
    let mut figures = Figures::default();
    let call = Call {
        errors: [(MARKUP.into(), 1)].into(),
        ..Call::default()
    };
    figures.search.calls.insert(MARKUP.into(), call);
    (figures.search.choosers).insert(MARKUP.into(), Chooser::default());
    Batch {
        programs: (0..250).map(program).collect(),
        status: Some(status),
        search: Some(figures),
        ..Batch::default()
    }
}

#[test]
fn markup_stays_text_on_every_page() {
    let (kernel, env) = (Served::new(Mode::Kernel), Served::new(Mode::Env));
    let finding = format!("/findings/{}", kernel.finding.id);
    let reflected = "/corpus?q=%22%3E%3Cimg+src%3Dx%3E";
    let of_kernel = [
        "/",
        "/findings",
        &finding,
        "/coverage",
        reflected,
        "/corpus/7",
        "/calls",
        "/search",
    ];
    let of_env = [
        "/calls",
        "/search",
        "/corpus",
        "/recording",
        "/recording/messages?source=0",
        "/recording/1/2",
    ];
    let answers = of_kernel.map(|path| kernel.get(path).1);
    for answer in answers.into_iter().chain(of_env.map(|path| env.page(path))) {
        assert!(
            answer.contains("&#60;img src=x&#62;") && !answer.contains("<img"),
            "{answer}"
        );
        assert!(answer.contains("content-security-policy: default-src 'none'"));
    }
    let raw = kernel.page(&format!("{finding}/file?name=report.txt"));
    assert!(raw.contains("text/plain") && raw.contains("nosniff") && raw.contains(MARKUP));
}

#[test]
fn nothing_outside_a_findings_folder_is_served() {
    let served = Served::new(Mode::Kernel);
    let (folder, outside) = (&served.finding.path, served.root.path().join("outside"));
    let page = format!("/findings/{}", served.finding.id);
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("report.txt"), SECRET).unwrap();
    fs::write(folder.join("repro.c"), "int main").unwrap();
    symlink(outside.join("report.txt"), folder.join("link")).unwrap();
    symlink(&outside, folder.join("sub")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("pipe"), 0o600.into()).unwrap();

    let shown = served.page(&page);
    assert!(shown.contains("int main") && !shown.contains(SECRET));
    let absolute = outside.join("report.txt").display().to_string();
    let climbing = "..%2f..%2f..%2foutside%2freport.txt";
    for name in [
        "link",
        "pipe",
        "sub/report.txt",
        "..",
        "",
        "%00",
        climbing,
        &absolute,
    ] {
        assert_eq!(
            served.get(&format!("{page}/file?name={name}")).0,
            404,
            "{name}"
        );
    }
    for path in [
        "/campaign.db",
        "/../outside/report.txt",
        "/findings/../file?name=campaign.db",
    ] {
        assert_eq!(served.get(path).0, 404, "{path}");
    }
    fs::remove_dir_all(folder).unwrap();
    symlink(&outside, folder).unwrap();
    assert!(!served.page(&page).contains(SECRET));
    assert_eq!(served.get(&format!("{page}/file?name=report.txt")).0, 404);
}

#[test]
fn other_hosts_and_methods_are_refused() {
    let served = Served::new(Mode::Kernel);
    for (head, code) in [
        ("GET / HTTP/1.1\r\nHost: localhost:1", 200),
        ("HEAD / HTTP/1.1\r\nHost: lab.example", 200),
        ("GET / HTTP/1.1\r\nHost: other.example", 403),
        ("GET /metrics HTTP/1.1\r\nHost: other.example", 403),
        (
            "GET / HTTP/1.1\r\nHost: localhost\r\nHost: other.example",
            403,
        ),
        ("GET / HTTP/1.0", 403),
        ("POST / HTTP/1.1\r\nHost: localhost", 405),
        ("DELETE /corpus/1 HTTP/1.1\r\nHost: localhost", 405),
        ("no HTTP at all", 400),
    ] {
        assert_eq!(served.send(head).0, code, "{head}");
    }
}

#[test]
fn another_user_gets_only_the_metrics_unless_it_is_shared() {
    let someone_else = Access::owner()[0] + 1;
    let theirs = Served::for_users(Mode::Env, Some(vec![someone_else]));
    for path in ["/", "/recording", "/coverage", "/corpus/1"] {
        let (code, answer) = theirs.get(path);
        assert!(code == 403 && answer.contains("--http-share"), "{answer}");
    }
    let metrics = theirs.page("/metrics");
    for line in [
        "trapline_corpus 250.0",
        "trapline_executions_total 30",
        "# EOF",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{metrics}");
    }
    assert!(!metrics.contains('<'), "{metrics}");
    Served::for_users(Mode::Env, None).page("/recording");
}

#[test]
fn long_lists_come_in_pages_that_leave_nothing_out() {
    let served = Served::new(Mode::Env);
    for (path, item, onward) in [
        ("/corpus", "href=\"/corpus/", "#table-\">Next<"),
        (
            "/recording/messages",
            "href=\"/recording/1/",
            "#table-\">Next<",
        ),
    ] {
        let (mut sizes, mut next) = (Vec::new(), Some(String::new()));
        while let Some(query) = next {
            let page = served.page(&format!("{path}{query}"));
            sizes.push(page.matches(item).count());
            let before = page.split_once(onward).map(|(before, _)| before);
            next = before.map(|text| text.rsplit('"').next().unwrap().to_owned());
        }
        assert_eq!(sizes, [100, 100, 50], "{path}");
    }
    assert_eq!(
        served
            .page("/corpus?q=call24")
            .matches("href=\"/corpus/")
            .count(),
        11
    );
    for odd in ["0", "-1", "x", "18446744073709551615"] {
        served.page(&format!(
            "/corpus?page={odd}&sort={odd}&order={odd}&state={odd}"
        ));
        served.page(&format!("/recording/messages?page={odd}&source={odd}"));
    }
    for missing in [
        "/corpus/250",
        "/corpus/x",
        "/recording/1/251",
        "/findings/0",
    ] {
        assert_eq!(served.get(missing).0, 404, "{missing}");
    }
}

/// The numbers that follow each occurrence of `start`.
fn numbers_after(page: &str, start: &str) -> Vec<u64> {
    let number = |rest: &str| rest.split('"').next()?.parse().ok();
    page.split(start).skip(1).filter_map(number).collect()
}

#[test]
fn tables_are_sorted_both_ways_and_filters_take_what_is_pasted() {
    let served = Served::new(Mode::Kernel);
    let ids =
        |query: &str| numbers_after(&served.page(&format!("/corpus?{query}")), "href=\"/corpus/");
    assert_eq!(ids("")[..2], [249, 248]);
    assert_eq!(ids("sort=Id&order=up")[..2], [0, 1]);
    assert_eq!(ids("sort=Id&order=up&page=3"), Vec::from_iter(200..250));
    assert_eq!(ids("call=call24"), [24]);
    assert_eq!(ids("state=dormant"), [0; 0]);
    for pasted in ["+CALL24+", "call24()", "call24%2B0x1a/0x200"] {
        let found = ids(&format!("q={pasted}"));
        assert_eq!((found[0], found.len()), (24, 11), "{pasted}");
    }
    let page = served.page("/corpus?q=call24&sort=Picks&order=up");
    assert!(page.contains("of 11 that match, among 250"), "{page}");
    assert_eq!(page.matches("aria-sort=\"ascending\"").count(), 1);
    assert!(page.contains("type=\"hidden\" name=\"sort\" value=\"Picks\""));
}

#[test]
fn changed_bytes_are_marked_and_files_keep_their_names() {
    let served = Served::new(Mode::Env);
    let finding = format!("/findings/{}", served.finding.id);
    fs::write(served.finding.path.join("repro.c"), "int main").unwrap();
    let page = served.page(&finding);
    assert!(page.contains("<mark>&#60;</mark>/<mark>p</mark>") && page.contains("<mark>3c</mark>"));
    assert!(page.contains("untried") && !page.contains("<img"));
    assert!(
        page.find("download=\"repro.c\"").unwrap() < page.find("download=\"report.txt\"").unwrap()
    );
    let file = served.page(&format!("{finding}/file?name=repro.c"));
    assert!(file.contains("filename*=UTF-8''repro.c"), "{file}");
}

#[test]
fn what_is_saved_later_appears() {
    let mut served = Served::new(Mode::Kernel);
    assert!(!served.page("/").contains("<polyline"));
    let mut batch = contents();
    batch.status.as_mut().unwrap().run.seconds = 9.0;
    served.campaign.save(&batch).unwrap();
    assert_eq!(served.page("/").matches("<polyline").count(), 4);
}
