//! Numbers as C writes them.

/// Whether it is written with a minus sign, which suits a field of any width that can hold it.
pub fn is_negative(value: u64) -> bool {
    (-4096..0).contains(&(value as i64))
}

pub fn literal(value: u64, is_count: bool) -> String {
    match value {
        _ if is_negative(value) => (value as i64).to_string(),
        ..10 => value.to_string(),
        ..=0x10000 if is_count => value.to_string(),
        _ => format!("{value:#x}"),
    }
}

/// The value that C can assign to an unsigned field of `bits` bits without a warning.
pub fn narrowed(value: u64, bits: u32) -> u64 {
    let fits_signed = bits >= 8 && is_negative(value) && (value as i64) >> (bits - 1) == -1;
    match fits_signed {
        true => value,
        false => value & (u64::MAX >> (64 - bits)),
    }
}
