//! Netlink requests that are changed by what the kernel said of them.

use std::collections::BTreeSet;

use rand::SeedableRng;
use trapline_program::{GoodArguments, Maker, Program, Rejection, Rng};

use crate::properties::check;
use crate::{BUILT_IN, table};

/// The request as each of many tries leaves it.
fn amended(attributes: &str, rejection: &Rejection) -> BTreeSet<String> {
    let message = format!("{{AUTO, AUTO, 0x1, 0x0, 0x0, {{AUTO, AUTO, AUTO}}, [{attributes}]}}");
    let text = format!(
        "sendmsg$genl_get_family(0x3, &AUTO={{0x0, 0x0, &AUTO={{&AUTO={message}, AUTO}}, AUTO}}, 0x0)"
    );
    let (target, table) = (&*BUILT_IN, &table(&BUILT_IN));
    let program = Program::parse(target, &text).unwrap();
    let mut maker = Maker {
        target,
        table,
        rng: &mut Rng::seed_from_u64(1),
        picker: &mut (),
        good: &GoodArguments::default(),
    };
    let all = (0..40).filter_map(|_| maker.amend_request(&program, 0, rejection));
    let all = all.inspect(|it| drop(check(target, it)));
    all.map(|it| it.to_text(target)).collect()
}

fn rejection(length: u32) -> Rejection {
    Rejection {
        length,
        kind: 16,
        ..Rejection::default()
    }
}

#[test]
fn a_missing_attribute_is_added_if_it_is_described() {
    let lacking = |kind| Rejection {
        missing_type: Some(kind),
        ..rejection(20)
    };
    let all = amended("", &lacking(2));
    assert!(!all.is_empty() && all.iter().all(|it| it.contains("[@name=")));
    assert!(amended("", &lacking(9)).is_empty());
}

#[test]
fn a_bad_attribute_is_made_anew_or_dropped() {
    let bad = Rejection {
        bad_offset: Some(20),
        ..rejection(28)
    };
    let all = amended("@id={AUTO, AUTO, 0x999}", &bad);
    assert!(all.iter().all(|it| !it.contains("0x999")));
    assert!(all.iter().any(|it| it.contains("@id=")) && all.iter().any(|it| !it.contains('@')));
}
