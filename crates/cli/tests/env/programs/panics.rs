//! Echoes its input, and panics as its first byte says. With an argument it always survives one panic.

use std::hint::black_box;
use std::io::Read;

#[inline(never)]
fn pick(index: usize) -> u8 {
    black_box(&[1, 2, 3][..])[index]
}

#[inline(never)]
fn always() {
    assert!(black_box(false));
}

fn main() {
    let mut input = [0; 200];
    let length = std::io::stdin().read(&mut input).unwrap_or(0);
    if std::env::args().len() > 1 {
        let _ = std::thread::spawn(always).join();
    }
    (0..100).for_each(|_| println!("{:80}", "a long log"));
    eprintln!("{}", String::from_utf8_lossy(&input[..length]));
    match input[0] {
        b'i' => _ = black_box(pick(length + 3)),
        b'j' => _ = std::thread::spawn(move || black_box(pick(length + 3))).join(),
        b'q' => {
            std::panic::set_hook(Box::new(|_| {}));
            black_box(pick(length + 3));
        }
        b'x' => std::process::exit(101),
        _ => {}
    }
}
