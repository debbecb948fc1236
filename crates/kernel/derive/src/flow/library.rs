//! The kernel's functions that say what a number is: a key, a descriptor, a size.

use super::value::{Typed, unknown};
use super::{Length, Place, Role, Slot, Value, Walk};
use crate::c::Ty;

fn is_byte_swap(name: &str) -> bool {
    matches!(name, "ntohl" | "ntohs" | "htonl" | "htons")
        || name.ends_with("_to_cpu")
        || name.starts_with("cpu_to_")
}

/// The slot of a table, given the table or its address.
fn table<'a>(slots: &mut super::Slots<'a>, value: Value<'a>) -> Option<Slot> {
    match value {
        Value::Address(slot) | Value::Of(slot) => Some(slot),
        Value::Data(data) => Some(slots.at(Place::Global(data.name))),
        _ => None,
    }
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn library_call(
        &mut self,
        name: &str,
        arguments: &[Typed<'a>],
    ) -> Option<Typed<'a>> {
        let values = Vec::from_iter(arguments.iter().map(|it| it.0));
        let value = match (name, &values[..]) {
            (
                "compat_ptr" | "USER_SOCKPTR" | "untagged_addr" | "roundup" | "round_up"
                | "kmemdup",
                [_, ..],
            ) => {
                return Some(arguments[0]);
            }
            (_, &[value]) if is_byte_swap(name) => match value {
                Value::Of(_) | Value::Number(..) => value,
                _ => Value::Unknown,
            },
            ("min" | "umin", &[one, other]) => self.lesser(one, other),
            ("counted", &[array, count]) => {
                if let (Value::Address(array), Some(count)) = (array, self.input(count)) {
                    self.note_length(array, Length::Elements(count));
                }
                Value::Unknown
            }
            ("memchr_inv", &[Value::Address(slot), Value::Number(0, _), _])
                if self.slots.is_input(slot) =>
            {
                self.facts(slot).exact = Some(0);
                Value::Unknown
            }
            ("memcpy" | "memmove", &[to, from, size]) => {
                self.note_memcpy((to, arguments[0].1), from, size);
                Value::Unknown
            }
            (
                "kmalloc" | "kzalloc" | "kcalloc" | "kmalloc_array" | "kvmalloc" | "kvzalloc"
                | "kvcalloc" | "kvmalloc_array" | "vmalloc" | "vzalloc" | "vmalloc_user",
                [size, ..],
            ) => {
                if let Some(size) = self.input(*size) {
                    self.facts(size).is_small = true;
                }
                Value::Address(self.slots.at(Place::Local))
            }
            ("is_power_of_2", &[Value::Of(slot)]) => {
                self.facts(slot).is_power_of_two = true;
                Value::Unknown
            }
            (
                "access_ok"
                | "get_user_pages"
                | "get_user_pages_fast"
                | "pin_user_pages"
                | "pin_user_pages_fast",
                &[address, ..],
            ) => {
                if let Some(address) = self.input(address) {
                    self.facts(address).is_pointer = true;
                }
                Value::Unknown
            }
            ("in_compat_syscall", []) => Value::Number(0, None),
            ("get_unused_fd_flags", _) => Value::Of(self.new_descriptor),
            ("genl_info_userhdr", _) => Value::Copy(self.found.argument),
            _ => {
                let found = self
                    .key_call(name, &values)
                    .or_else(|| self.role_call(name, &values));
                return found
                    .map(|it| (it, Ty::Unknown))
                    .or_else(|| self.file_call(name, &values));
            }
        };
        Some((value, Ty::Unknown))
    }

    fn keys(&mut self, found: Value<'a>) -> Option<Slot> {
        let found = table(self.slots, found)?;
        Some(self.slots.at(Place::Keys(found)))
    }

    fn lesser(&mut self, one: Value<'a>, other: Value<'a>) -> Value<'a> {
        for (value, limit) in [(one, other), (other, one)] {
            if let Some(input) = self.input(value) {
                match limit.likely_number() {
                    // Larger values are fine too, and may be what the code mishandles.
                    Some(limit) => self
                        .facts(input)
                        .values
                        .extend([limit, limit.saturating_add(1)]),
                    None => self.facts(input).is_small = true,
                }
                return value;
            }
        }
        match (one.likely_number(), other.likely_number()) {
            (Some(one), Some(other)) => Value::Perhaps(one.min(other)),
            _ => self.best_of(&[other, one]),
        }
    }

    fn note_memcpy(&mut self, (to, ty): Typed<'a>, from: Value<'a>, size: Value<'a>) {
        let length = self.input(size);
        match self.contents(from) {
            Value::Copy(source) => {
                self.note_extent(source, ty, size);
                if let Value::Address(buffer) = to {
                    self.store(buffer, Value::Copy(source));
                }
            }
            Value::Address(array) if self.slots.is_input(array) => {
                if let Some(length) = length {
                    self.note_length(array, Length::Bytes(length));
                }
            }
            _ => {}
        }
        if let Some(length) = length {
            self.facts(length).is_small = true;
        }
    }

    /// Functions that hand out the keys of a table, or look one up.
    fn key_call(&mut self, name: &str, values: &[Value<'a>]) -> Option<Value<'a>> {
        let (found, key) = match (name, values) {
            (
                "idr_find" | "idr_remove" | "ida_free" | "ida_simple_remove" | "xa_load"
                | "xa_erase" | "xa_erase_irq" | "xa_store" | "xa_insert" | "xa_cmpxchg"
                | "radix_tree_lookup" | "radix_tree_delete" | "radix_tree_insert" | "mtree_load"
                | "mtree_erase",
                &[found, key, ..],
            )
            | ("idr_replace", &[found, _, key]) => (found, key),
            (
                "test_bit" | "set_bit" | "clear_bit" | "test_and_set_bit" | "test_and_clear_bit",
                &[key, found],
            ) => {
                // A bitmap may hand out handles, but most hold flags.
                let keys = self.keys(found)?;
                let key = key.source()?;
                self.slots.join(keys, key);
                self.facts(key).is_matched = true;
                return Some(Value::Unknown);
            }
            (
                "xa_alloc" | "xa_alloc_cyclic" | "xa_alloc_irq" | "mtree_alloc_range",
                &[found, result, ..],
            )
            | ("idr_alloc_u32", &[found, _, result, ..]) => {
                let keys = self.keys(found)?;
                self.facts(keys).is_fresh = true;
                self.put(result, Value::Of(keys));
                return Some(Value::Unknown);
            }
            (
                "idr_alloc"
                | "idr_alloc_cyclic"
                | "ida_alloc"
                | "ida_alloc_min"
                | "ida_alloc_max"
                | "ida_alloc_range"
                | "ida_simple_get"
                | "find_first_zero_bit"
                | "find_next_zero_bit",
                &[found, ..],
            ) => {
                let keys = self.keys(found)?;
                self.facts(keys).is_fresh = true;
                return Some(Value::Of(keys));
            }
            ("rhashtable_lookup" | "rhashtable_lookup_fast", &[found, Value::Address(key), ..]) => {
                (
                    found,
                    self.stored.get(&key).map_or(Value::Of(key), |it| it.value),
                )
            }
            _ => return None,
        };
        let found = table(self.slots, found)?;
        self.note_key(found, key);
        Some(Value::Unknown)
    }

    fn role_call(&mut self, name: &str, values: &[Value<'a>]) -> Option<Value<'a>> {
        let role = match name {
            "fget"
            | "fget_raw"
            | "fdget"
            | "fdget_raw"
            | "fdget_pos"
            | "class_fd"
            | "class_fd_raw"
            | "eventfd_ctx_fdget"
            | "eventfd_fget"
            | "sockfd_lookup"
            | "dma_buf_get"
            | "get_net_ns_by_fd"
            | "sync_file_get_fence" => Role::Descriptor(None),
            "dev_get_by_index" | "dev_get_by_index_rcu" | "netdev_get_by_index" => Role::Interface,
            "dev_get_by_name" | "dev_get_by_name_rcu" | "netdev_get_by_name" => Role::InterfaceName,
            "find_vpid"
            | "find_get_pid"
            | "find_task_by_vpid"
            | "find_get_task_by_vpid"
            | "get_net_ns_by_pid" => Role::Process,
            _ => return None,
        };
        let slot = values.iter().find_map(|&it| match self.contents(it) {
            Value::Of(slot) | Value::Copy(slot) | Value::Address(slot) => {
                Some(slot).filter(|&it| self.slots.is_input(it))
            }
            _ => None,
        })?;
        self.facts(slot).role.get_or_insert(role);
        if role == Role::Descriptor(None) {
            self.last_descriptor = Some(slot);
        }
        Some(Value::Unknown)
    }

    /// Functions that make a file with the given operations.
    fn file_call(&mut self, name: &str, values: &[Value<'a>]) -> Option<Typed<'a>> {
        if !name.starts_with("anon_inode_") && !name.starts_with("alloc_file_") {
            return None;
        }
        let mut tables = values.iter().filter_map(|it| it.data());
        let operations = tables.find(|it| it.holds("file_operations"));
        self.found.new_file = operations.map(|it| it.name).or(self.found.new_file);
        Some(match name.contains("getfd") {
            true => (Value::Of(self.new_descriptor), Ty::Unknown),
            false => unknown(),
        })
    }
}
