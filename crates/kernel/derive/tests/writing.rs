//! What the writer makes of a model must compile, and have C's layout.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use syzlang::descriptions::load_with;
use syzlang::{Kind, Source, Target};
use trapline_derive::model::{
    self, Attribute, Command, Device, Direction, Driver, Family, Field, File, Int, Ioctl,
    KindClass, Model, Payload, Policy, Record, Type, Values,
};
use trapline_derive::{Derived, Texts, read_survey};

fn compiled(texts: &Texts) -> Target {
    let sources = texts
        .0
        .iter()
        .map(|(group, text)| Source::derived(group, text.clone()));
    let (target, unfit) = load_with(&[], sources.collect()).unwrap();
    if let Some(it) = unfit.first() {
        panic!("{}\n{}", it.reason, texts.0[&it.group]);
    }
    target
}

fn setting(content: &str) -> File {
    File {
        readable: true,
        writable: true,
        content: content.into(),
        ..File::default()
    }
}

fn device(major: u32, minor: u32) -> File {
    File {
        device: Some(Device {
            block: false,
            major,
            minor,
            lacks_node: false,
        }),
        ..setting("")
    }
}

/// Its command `n` takes the record `rn`.
fn driver(name: &str, commands: std::ops::Range<u32>) -> (String, Driver) {
    let ioctl = |number: u32| Ioctl {
        name: "COMMAND".into(),
        number,
        variant: None,
        argument: Some(Type::pointer(
            Direction::InOut,
            Type::Record(format!("r{number}")),
        )),
        returns: None,
    };
    let driver = Driver {
        handlers: vec![format!("{name}_ioctl")],
        source: Some(format!("{name}.c")),
        ioctls: commands.map(ioctl).collect(),
        ..Driver::default()
    };
    (format!("{name}_fops"), driver)
}

fn with_records(records: Vec<Record>) -> Model {
    let file = File {
        ioctl_functions: vec!["bird_ioctl".into()],
        ..device(10, 1)
    };
    Model {
        drivers: [driver("bird", 0..RECORDS as u32)].into(),
        files: [("/dev/bird0".into(), file)].into(),
        records: (0..).map(|at| format!("r{at}")).zip(records).collect(),
        ..Model::default()
    }
}

const RECORDS: usize = 40;

fn any_type() -> impl Strategy<Value = Type> {
    let bytes = || prop::sample::select(vec![1u8, 2, 4, 8]);
    let values = prop_oneof![
        Just(Values::Any),
        any::<u64>().prop_map(Values::Constant),
        any::<(i64, i64)>().prop_map(|(min, max)| Values::Range(min, max)),
        prop::collection::vec(any::<u64>(), 0..4).prop_map(Values::Set),
    ];
    let int = |(bytes, big_endian, values)| {
        Type::Int(Int {
            bytes,
            big_endian,
            values,
        })
    };
    let length = |(of, bytes, counts_elements)| Type::Length {
        of,
        bytes,
        counts_elements,
    };
    let resource = |(name, bytes)| Type::Resource { name, bytes };
    let text = |(size, values)| Type::Text { size, values };
    let texts = prop::collection::vec(".{0,6}", 0..3);
    let leaf = prop_oneof![
        (bytes(), any::<bool>(), values).prop_map(int),
        ("[a-d]|parent", bytes(), any::<bool>()).prop_map(length),
        ("fd|fd_egg|ifindex|pid|egg", bytes()).prop_map(resource),
        (prop::option::of(0..20u64), texts).prop_map(text),
        (0..=RECORDS).prop_map(|at| Type::Record(format!("r{at}"))),
    ];
    leaf.prop_recursive(2, 4, 1, |inner| {
        let array = |(of, length)| Type::Array {
            of: Box::new(of),
            length,
        };
        let bounded = |(of, min, max)| Type::Bounded {
            of: Box::new(of),
            min,
            max,
        };
        let pointer = |to| Type::pointer(Direction::In, to);
        prop_oneof![
            inner.clone().prop_map(pointer),
            (inner.clone(), prop::option::of(0..99u64)).prop_map(array),
            (inner, 0..9u64, 0..9u64).prop_map(bounded),
        ]
    })
}

fn any_record() -> impl Strategy<Value = Record> {
    let field = ("[a-d]|fd|len|ptr|pad|0.", 0..8u64, any_type());
    (any::<bool>(), prop::collection::vec(field, 0..6)).prop_map(|(union, fields)| {
        let field = |(name, at, ty)| Field {
            name,
            offset: if union { 0 } else { 8 * at },
            ty,
            direction: None,
        };
        Record {
            union,
            size: 64,
            fields: fields.into_iter().map(field).collect(),
        }
    })
}

fn any_survey(noise: Vec<(u8, Vec<u8>)>, paths: &[String]) -> Vec<u8> {
    let file = |path: &String| {
        let mode: u32 = if path.starts_with("/dev") {
            0o020_600
        } else {
            0o100_600
        };
        (
            b'F',
            [&mode.to_le_bytes()[..], &[9; 8], path.as_bytes()].concat(),
        )
    };
    let content = |path: &String| (b'C', format!("{path}\0[{path}] `\n").into_bytes());
    let all = noise
        .into_iter()
        .chain(paths.iter().map(file))
        .chain(paths.iter().map(content));
    all.flat_map(|(tag, body)| [&[tag][..], &(body.len() as u32).to_le_bytes(), &body].concat())
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_records_compile_and_keep_their_size(
        records in prop::collection::vec(any_record(), RECORDS),
    ) {
        let target = compiled(&Derived::new(&with_records(records)).texts);
        for number in 0..RECORDS {
            let call = target.call_named(&format!("ioctl$auto_dev_birdN_{number:x}")).unwrap();
            let Kind::Pointer { to, .. } = target[target[call].args[2].ty].kind else {
                panic!("command {number} takes no pointer");
            };
            prop_assert_eq!(target[to].size, Some(64));
        }
    }

    #[test]
    fn any_survey_is_read_and_compiles(
        noise in prop::collection::vec(
            (prop::sample::select(&b"NPYDFSC"[..]), prop::collection::vec(0..12u8, 0..40)),
            200,
        ),
        paths in prop::collection::vec("/(dev|sys|proc)(/[a-c0-1\"# é.-]{1,3}){1,3}", 40),
    ) {
        let (model, is_whole) = read_survey(&any_survey(noise, &paths));
        prop_assert!(!is_whole && paths.iter().all(|it| model.files.contains_key(it)));
        compiled(&Derived::new(&model).texts);
    }
}

#[test]
fn a_device_lacks_the_commands_that_its_handler_passes_on_to_other_devices_drivers() {
    let mut model = with_records(Vec::new());
    model
        .drivers
        .extend([driver("finch", 1..3), driver("wren", 3..99)]);
    let target = compiled(&Derived::new(&model).texts);
    let has = |number: u32| {
        target
            .call_named(&format!("ioctl$auto_dev_birdN_{number}"))
            .is_some()
    };
    assert_eq!([0, 1, 2, 3].map(has), [true, false, false, true]);
}

#[test]
fn a_registered_device_with_no_node_gets_one() {
    let listing = b"Character devices:\n  9 known\n240 my bird\n\nBlock devices:\n241 disk\n";
    let mut survey = any_survey(vec![(b'D', listing.to_vec())], &[]);
    let node = [0o020_600u32, 9, 0].map(u32::to_le_bytes);
    survey.extend(any_survey(
        vec![(b'F', [node.as_flattened(), b"/dev/other"].concat())],
        &[],
    ));
    let (model, _) = read_survey(&survey);
    assert_eq!(
        Vec::from_iter(model.files.keys()),
        ["/dev/my_bird", "/dev/other"]
    );
    let texts = Derived::new(&model).texts;
    assert!(
        compiled(&texts)
            .call_named("mknod$auto_dev_my_bird")
            .is_some()
    );
    assert!(texts.0["auto_dev_my_bird"].contains("device const[0xf000]"));
}

fn netlink() -> Model {
    let attribute = |number, payload, required| Attribute {
        number,
        name: None,
        payload,
        required,
    };
    let policy = || Some("tree".to_owned());
    let attributes = vec![
        attribute(1, Payload::Text { max: None }, true),
        attribute(2, Payload::Nested(policy()), true),
        attribute(3, Payload::NestedArray(None), false),
        attribute(
            4,
            Payload::Binary {
                min: 9,
                max: Some(2),
            },
            false,
        ),
    ];
    let command = |number| Command {
        number,
        does: true,
        dumps: true,
        policy: policy(),
        ..Command::default()
    };
    let family = Family {
        commands: vec![command(1), command(2)],
        ..Family::default()
    };
    use KindClass::*;
    let classes = [
        Link,
        LinkPort,
        Qdisc,
        Class,
        Filter,
        Action,
        NftExpression,
        NftObject,
        IpSet,
        IpSetEntry,
    ];
    let kind = |class| model::Kind {
        class,
        name: "hash:ip".into(),
        policy: policy(),
        options: None,
    };
    Model {
        families: [("bird".into(), family)].into(),
        kinds: classes.map(kind).into(),
        policies: [("tree".into(), Policy { attributes })].into(),
        ..Model::default()
    }
}

#[test]
fn a_policy_that_requires_itself_compiles_in_every_kind_of_message() {
    let target = compiled(&Derived::new(&netlink()).texts);
    for name in [
        "genl_bird_2_dump",
        "nl_tc_action_hash_ip",
        "nl_nf_tables_expression_hash_ip",
        "nl_ipset_entry_hash_ip",
    ] {
        let name = format!("sendmsg$auto_{name}");
        assert!(target.call_named(&name).is_some(), "{name}");
    }
}

#[test]
fn a_program_carries_only_what_its_calls_need_and_parts_join_again() {
    let all = Derived::new(&netlink()).texts;
    let mut part =
        all.needed_by("# sendmsg$auto_nl_tc_list()\nr0 = sendmsg$auto_genl_bird_1(r1)\n");
    assert_eq!(Vec::from_iter(part.0.keys()), ["auto_genl_bird"]);
    let derived_calls = |texts: &Texts| {
        let calls = compiled(texts).calls.into_iter();
        Vec::from_iter(calls.filter(|it| it.attributes.derived).map(|it| it.name))
    };
    assert_eq!(derived_calls(&part), ["sendmsg$auto_genl_bird_1"]);
    part.fill_from(&all);
    assert_eq!(derived_calls(&part), derived_calls(&all));
}

#[test]
fn what_stops_or_blinds_a_kernel_is_never_written_and_a_drivers_own_files_are() {
    let left_out = [
        "/proc/sysrq-trigger",
        "/proc/sys/kernel/hung_task_timeout_secs",
        "/proc/sys/vm/panic_on_oom",
        "/sys/kernel/debug/provoke-crash/DIRECT",
        "/sys/kernel/debug/fail_anything/times",
        "/sys/kernel/debug/fail_anything/probability",
        "/sys/module/printk/parameters/time",
        "/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress",
        "/sys/bus/platform/drivers/serial8250/unbind",
        "/sys/devices/pci0000:00/0000:00:01.0/remove",
    ];
    let kept = [
        "/sys/devices/virtual/misc/bird/reset",
        "/sys/devices/pci0000:00/0000:00:04.0/pitch",
        "/sys/kernel/debug/bird/inject",
        "/sys/module/bird/parameters/volume",
        "/proc/sys/kernel/bird/enable",
    ];
    let mut model = Model::default();
    for path in left_out.iter().chain(&kept) {
        model.files.insert((*path).into(), setting("1\n"));
    }
    // A device is known by its numbers, whatever its name.
    model.files.extend([
        ("/dev/memory".into(), device(1, 1)),
        ("/dev/watchdog3".into(), device(240, 3)),
    ]);
    let derived = Derived::new(&model);
    let text = String::from_iter(derived.texts.0.into_values());
    let is_written = |path: &&str| text.contains(&format!("$setting[\"{path}\""));
    assert_eq!(left_out.into_iter().find(is_written), None);
    assert_eq!(kept.into_iter().find(|it| !is_written(it)), None);
    assert!(!text.contains("/dev/"), "{text}");
}

#[test]
fn words_that_can_name_derived_calls_are_told_from_those_that_cannot() {
    for word in [
        "*",
        "ioctl",
        "io*",
        "auto_dev_x",
        "a*",
        "read$*",
        "ioctl$auto_dev_x_1",
    ] {
        assert!(trapline_derive::may_name_derived(word), "{word}");
    }
    for word in ["canary", "io", "getpid", "ioctl$CANARY_*", "bpf*", "readv"] {
        assert!(!trapline_derive::may_name_derived(word), "{word}");
    }
}
