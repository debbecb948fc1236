//! A campaign goes on with the options of its last run.

use crate::harness::Scratch;

#[test]
fn a_resumed_campaign_keeps_its_options_until_they_are_replaced_or_forgotten() {
    let scratch = Scratch::new();
    scratch.write("ours.txt", "getpid$ours()\n");
    let options = "--descriptions ours.txt --enable ours --memory 512M --arch 64";
    scratch.fuzz_until(options, &[("/corpus", 0)]);
    let resume = |flags: &str| {
        scratch
            .ok(&format!("kernel fuzz c --max-execs 1 {flags}"))
            .err
    };

    let said = resume("");
    assert!(
        said.contains(" 1 calls enabled") && said.contains("--memory=512M"),
        "{said}"
    );
    assert_eq!(scratch.figure("/dormant"), 0);

    scratch.write("fuzz.toml", "enable = ['ours', 'getuid']\n");
    let said = resume("--config-file fuzz.toml --forget memory");
    assert!(
        said.contains(" 2 calls enabled") && !said.contains("--memory"),
        "{said}"
    );
    let said = resume("--enable getgid");
    assert!(
        said.contains(" 1 calls enabled") && said.contains("ours.txt"),
        "{said}"
    );

    resume("--forget all --enable getgid");
    assert!(!resume("").contains("ours.txt"));
    scratch.refused("kernel fuzz c --forget time", "keeps no option \"time\"");
}

#[test]
fn an_error_in_a_file_of_options_does_not_quote_a_long_line() {
    let scratch = Scratch::new();
    let long = "[".repeat(400_000);
    for text in [
        format!("enable = {long}"),
        format!("'{long}' = 1"),
        format!("jobs = '{long}'"),
    ] {
        scratch.write("bad.toml", &text);
        let outcome = scratch.run("kernel fuzz c --config-file bad.toml");
        assert_eq!(outcome.code, Some(2));
        assert!(outcome.err.contains("bad.toml") && outcome.err.len() < 1000);
    }
}
