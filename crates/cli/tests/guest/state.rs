//! Programs run as written, and leave nothing behind for the next.

use serde_json::Value;

use crate::harness::Scratch;

const DESCRIPTIONS: &str = "\
    mkdir$t(path ptr[in, filename], mode const[0])\n\
    mount$t(from ptr[in, string], on ptr[in, string], kind ptr[in, string], flags const[0], data const[0])\n\
    access$t(path ptr[in, string], mode const[0])\n\
    msgget$t(key int32, flags int32)\n\
    socket$t(family const[2], type const[2], protocol const[0]) fd\n\
    ioctl$SIOCGIFINDEX_t(socket fd, command const[0x8933], request ptr[in, array[int8, 40]])\n\
    ioctl$SIOCSIFNAME_t(socket fd, command const[0x8923], request ptr[in, array[int8, 40]])\n\
    getrandom$t(to ptr[out, array[int8, 8]], size const[8], flags const[0])\n\
    mseal$t(at vma, size len[at], flags const[0])\n";

fn results(run: &Value) -> Vec<i64> {
    run["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| call["result"].as_i64().unwrap())
        .collect()
}

#[test]
fn resources_flow_from_call_to_call() {
    let scratch = Scratch::new();
    // As an editor on another system would save it.
    scratch.write(
        "program",
        "\u{feff}pipe2(&AUTO={<r0=>0x0, <r1=>0x0}, 0x0) \r\n\r\nwrite(r1, &AUTO='hello', 0x5)\r\n\
         read(r0, &AUTO=\"\"/9, 0x9)\r\nwrite(r0, &AUTO='x', 0x1)\r\nread(r0, &AUTO=\"\"/9, 0x9)",
    );
    let run = &scratch.list("kernel run program")[0];
    assert_eq!(results(run), [0, 5, 5, -9, -4]);
    assert_eq!(run["calls"][4]["blocked"], true);
    assert!(run["calls"][0]["coverage"].as_u64() > run["calls"][3]["coverage"].as_u64());
}

#[test]
fn a_clean_run_sees_nothing_of_the_program_before() {
    let scratch = Scratch::new();
    scratch.write("t.txt", DESCRIPTIONS);
    let look = "\
        getuid()\n\
        access$t(&AUTO='./file0\\x00', 0x0)\n\
        access$t(&AUTO='/sys/kernel\\x00', 0x0)\n\
        msgget$t(0x1, 0x0)\n\
        r9 = socket$t(0x2, 0x2, 0x0)\n\
        ioctl$SIOCGIFINDEX_t(r9, 0x8933, &AUTO='lo')\n\
        getrandom$t(&(0x7f0000800000), 0x8, 0x0)\n";
    let spoil = "\
        mkdir$t(&AUTO='./file0\\x00', 0x0)\n\
        mount$t(&AUTO='none\\x00', &AUTO='/sys\\x00', &AUTO='tmpfs\\x00', 0x0, 0x0)\n\
        msgget$t(0x1, 0x3b6)\n\
        r0 = socket$t(0x2, 0x2, 0x0)\n\
        ioctl$SIOCSIFNAME_t(r0, 0x8923, &AUTO=\"6c6f000000000000000000000000000078\")\n\
        mprotect(&(0x7f0000800000/0x1000)=nil, 0x1000, 0x0)\n\
        mseal$t(&(0x7f0000800000/0x1000)=nil, 0x1000, 0x0)\n\
        setuid(0x5)\n";
    scratch.write("look", look);
    scratch.write("spoil", &format!("{spoil}{look}"));
    let runs = scratch.list("kernel run look spoil look --descriptions t.txt");
    let (before, spoiled) = (results(&runs[0]), results(&runs[1]));
    assert_eq!(before, [0, -2, 0, -2, 3, 0, 8]);
    assert_eq!(spoiled[8..], [5, 0, -2, 0, 4, -19, -14]);
    assert_eq!(results(&runs[2]), before);
}

#[test]
fn a_frame_that_goes_round_for_ever_ends_with_its_network() {
    let scratch = Scratch::new();
    // Has an XDP program send whatever arrives on the loopback interface out by it again.
    let forward = "r0 = socket$nl_route(0x10, 0x3, 0x0)\n\
        r1 = bpf$create_devices(AUTO, &AUTO={0x19, 0x4, 0x4, 0x6}, AUTO)\n\
        r2 = bpf$list_device(AUTO, &AUTO={r1, 0x0, &AUTO, &AUTO}, AUTO)\n\
        r3 = bpf$load_xdp_forwarder(AUTO, &AUTO={0x6, 0x7, &AUTO={{}, @map={{{0x18, 0x1, 0x1, 0x0, r1}}, \
            {0xb7, 0x2, 0x0, 0x0, 0x2}, {0xb7, 0x3, 0x0, 0x0, 0xa}}}, &AUTO='GPL\\x00'}, AUTO, r2)\n\
        sendmsg$nl_route_link(r0, &AUTO={0x0, 0x0, &AUTO={&AUTO=[@set_flags={0x34, 0x13, 0x5, 0x0, 0x0, \
            {0x0, 0x0, 0x0, 0x1, 0x1, 0x1}, [@xdp={0x14, 0x2b, 0x0, 0x1, {{0x8, 0x1, r3}, {0x8, 0x3, 0x2}}}]}], \
            0x34}}, 0x0)\n";
    // The ioctl only takes it to the spare network.
    let echo = "r5 = socket$udp4(0x2, 0x802, 0x0)\nioctl$SIOCSIFMTU(r5, AUTO, &AUTO)\n\
        r6 = bind$udp4(r5, &AUTO, AUTO)\nconnect$udp4_self(r5, &AUTO, AUTO, r6)\n\
        write(r5, &AUTO='ping', AUTO)\nread(r5, &AUTO=\"\"/9, AUTO)\n";
    // Fewer than share one network.
    let echoes = [echo; 16].join("# next program\n");
    let header = "# trapline reproducer 1\n# worker: shared\n";
    scratch.write("loop", &format!("{header}{forward}{echoes}"));
    let runs = scratch.list("kernel run loop");
    let has_echo = |run: &Value| results(run).last() == Some(&4);
    assert!(!has_echo(&runs[0]) && has_echo(&runs[15]), "{runs:#?}");
}
