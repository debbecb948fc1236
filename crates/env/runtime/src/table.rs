//! A base replay's arrays that are too large for the runtime's image. Each has a slot in one of two
//! ranges: a restore puts back those in `RESTORED`, and leaves those in `KEPT`.

use core::marker::PhantomData;
use core::ops::Range;

use env_protocol::place::TABLE_BYTES;
use zerocopy::FromZeros;

/// Declares a table. A slot that is taken twice, or lies outside its range, does not compile.
macro_rules! table {
    ($name:ident: $item:ty = $range:ident[$slot:literal]) => {
        impl $crate::table::Taken<{ $crate::table::address(env_protocol::place::$range, $slot) }>
            for ()
        {
        }
        static $name: $crate::table::Table<
            $item,
            { $crate::table::address(env_protocol::place::$range, $slot) },
        > = $crate::table::Table(core::marker::PhantomData);
    };
}
pub(crate) use table;

/// Two tables at one address make two implementations of this conflict.
pub trait Taken<const ADDRESS: u64> {}

pub const fn address(range: Range<u64>, slot: u64) -> u64 {
    assert!(slot < (range.end - range.start) / TABLE_BYTES);
    range.start + slot * TABLE_BYTES
}

pub struct Table<T, const ADDRESS: u64>(pub PhantomData<fn() -> T>);

impl<T: FromZeros, const ADDRESS: u64> Table<T, ADDRESS>
where
    (): Taken<ADDRESS>,
{
    pub fn items(&self) -> &'static [T] {
        let count = TABLE_BYTES as usize / size_of::<T>();
        // SAFETY: a base replay maps zeros there for good, and no other table has the slot.
        unsafe { core::slice::from_raw_parts(ADDRESS as *const T, count) }
    }
}
