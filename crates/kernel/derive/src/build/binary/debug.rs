//! The tables, structs and enums in the debug information.

use std::path::PathBuf;

use addr2line::gimli::{self, AttributeValue, DwAt, EndianSlice, LittleEndian, UnitOffset};
use bumpalo::Bump;
use rustc_hash::FxHashMap;
use symbols::Dwarf;

use crate::c::{Member, Record, Ty};

type Slice<'b> = EndianSlice<'b, LittleEndian>;
type Entry<'u, 'b> = gimli::DebuggingInformationEntry<'u, 'u, Slice<'b>>;

const MAX_DEPTH: usize = 32;

/// The structs whose variables the other readers look at.
const TABLES: &[&str] = &[
    "Qdisc_class_ops",
    "Qdisc_ops",
    "block_device_operations",
    "constant_table",
    "file_operations",
    "file_system_type",
    "fs_parameter_spec",
    "genl_family",
    "genl_ops",
    "genl_small_ops",
    "genl_split_ops",
    "ip_set_type",
    "match_token",
    "miscdevice",
    "netlink_range_validation",
    "netlink_range_validation_signed",
    "nfnetlink_subsystem",
    "nfnl_callback",
    "nft_expr_type",
    "nft_object_type",
    "nla_policy",
    "proc_ops",
    "rtnl_link_ops",
    "rtnl_msg_handler",
    "tc_action_ops",
    "tcf_proto_ops",
    "tty_ldisc_ops",
    "tty_operations",
    "xfrm_link",
];

pub struct Table<'a> {
    pub address: u64,
    pub tag: &'a str,
    pub is_array: bool,
}

#[derive(Default)]
pub struct Unit<'a> {
    pub path: PathBuf,
    pub tables: Vec<Table<'a>>,
    /// Of the structs that tables are made of.
    pub layouts: Vec<&'a Record<'a>>,
    /// Only if it has a policy.
    pub enums: Vec<Vec<(&'a str, i64)>>,
    /// The structs of its functions' variables that a program could pass, if it handles commands.
    pub arguments: Vec<&'a Record<'a>>,
}

/// The units whose source is missing, as far as they can be read.
pub fn read<'a>(
    dwarf: &Dwarf<'_>,
    is_missing: &dyn Fn(&str) -> bool,
    arena: &'a Bump,
) -> Vec<Unit<'a>> {
    let (mut all, mut laid_out) = (Vec::new(), Vec::new());
    for unit in dwarf.units() {
        let path = dwarf.name(&unit).unwrap_or_default();
        if is_missing(&path.file_name().unwrap_or_default().to_string_lossy()) {
            let whole = dwarf.whole(unit);
            let mut reader = Reader {
                unit: whole.get(),
                arena,
                types: FxHashMap::default(),
            };
            let mut found = Unit {
                path,
                ..Unit::default()
            };
            reader.read(&mut found, &mut laid_out);
            all.extend(
                (!found.tables.is_empty()
                    || !found.layouts.is_empty()
                    || !found.arguments.is_empty())
                .then_some(found),
            );
        }
    }
    all
}

struct Reader<'u, 'b, 'a> {
    unit: gimli::UnitRef<'u, Slice<'b>>,
    arena: &'a Bump,
    types: FxHashMap<UnitOffset, Ty<'a>>,
}

fn number(entry: &Entry<'_, '_>, name: DwAt) -> Option<u64> {
    let value = entry.attr_value(name).ok()??;
    value
        .udata_value()
        .or(value.sdata_value().map(|it| it as u64))
}

fn link(entry: &Entry<'_, '_>, name: DwAt) -> Option<UnitOffset> {
    match entry.attr_value(name).ok()?? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

impl<'u, 'b, 'a> Reader<'u, 'b, 'a> {
    fn entry(&self, offset: UnitOffset) -> Option<Entry<'u, 'b>> {
        self.unit.unit.entry(offset).ok()
    }

    fn name(&self, entry: &Entry<'_, 'b>) -> &'b str {
        let name = entry.attr_value(gimli::DW_AT_name).ok().flatten();
        name.and_then(|it| self.unit.attr_string(it).ok()?.to_string().ok())
            .unwrap_or_default()
    }

    fn children(&self, parent: Option<UnitOffset>) -> Vec<(gimli::DwTag, UnitOffset)> {
        let mut all = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(parent)
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                all.push((child.entry().tag(), child.entry().offset()));
            }
        }
        all
    }

    /// `laid_out` has the names of the structs whose layouts earlier units gave.
    fn read(&mut self, found: &mut Unit<'a>, laid_out: &mut Vec<&'b str>) {
        let (top, mut has_commands) = (self.children(None), false);
        for &(tag, offset) in &top {
            let wanted = [
                gimli::DW_TAG_variable,
                gimli::DW_TAG_structure_type,
                gimli::DW_TAG_subprogram,
            ];
            let Some(entry) = wanted.contains(&tag).then(|| self.entry(offset)).flatten() else {
                continue;
            };
            let name = self.name(&entry);
            if tag == gimli::DW_TAG_variable {
                found.tables.extend(self.table(&entry));
            } else if tag == gimli::DW_TAG_subprogram {
                has_commands |= name.contains("ioctl");
            } else if TABLES.binary_search(&name).is_ok()
                && !laid_out.contains(&name)
                && let Ty::Record(record) = self.ty(Some(offset), 0)
            {
                laid_out.push(name);
                found.layouts.push(record);
            }
        }
        let has = |tag| found.tables.iter().any(|it| it.tag == tag);
        if has("nla_policy") {
            let enums = top
                .iter()
                .filter(|it| it.0 == gimli::DW_TAG_enumeration_type);
            found.enums = enums.map(|it| self.enumerators(it.1)).collect();
        }
        if has_commands || has("file_operations") {
            for &(_, function) in top.iter().filter(|it| it.0 == gimli::DW_TAG_subprogram) {
                self.arguments(function, &mut found.arguments, 0);
            }
        }
    }

    fn table(&self, variable: &Entry<'_, 'b>) -> Option<Table<'a>> {
        let location = variable
            .attr_value(gimli::DW_AT_location)
            .ok()??
            .exprloc_value()?;
        let address = match location.operations(self.unit.encoding()).next().ok()?? {
            gimli::Operation::Address { address } => address,
            gimli::Operation::AddressIndex { index } => self.unit.address(index).ok()?,
            _ => return None,
        };
        let declaration = link(variable, gimli::DW_AT_specification).and_then(|it| self.entry(it));
        let mut next = link(variable, gimli::DW_AT_type)
            .or(declaration.and_then(|it| link(&it, gimli::DW_AT_type)));
        let mut is_array = false;
        for _ in 0..MAX_DEPTH {
            let ty = self.entry(next?)?;
            match ty.tag() {
                gimli::DW_TAG_structure_type => {
                    let tag = TABLES[TABLES.binary_search(&self.name(&ty)).ok()?];
                    return Some(Table {
                        address,
                        tag,
                        is_array,
                    });
                }
                gimli::DW_TAG_pointer_type => break,
                tag => is_array |= tag == gimli::DW_TAG_array_type,
            }
            next = link(&ty, gimli::DW_AT_type);
        }
        None
    }

    fn enumerators(&self, offset: UnitOffset) -> Vec<(&'a str, i64)> {
        let entries = self
            .children(Some(offset))
            .into_iter()
            .filter_map(|it| self.entry(it.1));
        let pairs = entries.filter_map(|it| {
            Some((
                &*self.arena.alloc_str(self.name(&it)),
                number(&it, gimli::DW_AT_const_value)? as i64,
            ))
        });
        pairs.collect()
    }

    /// Collects the plain structs that a function has variables of.
    fn arguments(&mut self, scope: UnitOffset, all: &mut Vec<&'a Record<'a>>, depth: usize) {
        // Inline functions of the kernel's headers have variables too.
        let is_own = |it: &Entry<'_, '_>| {
            let file = it.attr_value(gimli::DW_AT_decl_file).ok().flatten();
            !matches!(file, Some(AttributeValue::FileIndex(index)) if self.is_header(index))
        };
        if depth > MAX_DEPTH || !self.entry(scope).is_some_and(|it| is_own(&it)) {
            return;
        }
        for (tag, offset) in self.children(Some(scope)) {
            if tag == gimli::DW_TAG_lexical_block {
                self.arguments(offset, all, depth + 1);
            } else if tag == gimli::DW_TAG_variable
                && let Ty::Record(record) = self.ty(
                    self.entry(offset)
                        .and_then(|it| link(&it, gimli::DW_AT_type)),
                    0,
                )
                && Ty::Record(record).is_plain()
                && !record.name.starts_with('#')
                && all.iter().all(|it| it.name != record.name)
            {
                all.push(record);
            }
        }
    }

    fn is_header(&self, file: u64) -> bool {
        let header = self.unit.line_program.as_ref().map(|it| it.header());
        let name = header.and_then(|it| self.unit.attr_string(it.file(file)?.path_name()).ok());
        name.is_some_and(|it| it.ends_with(b".h"))
    }

    fn ty(&mut self, offset: Option<UnitOffset>, depth: usize) -> Ty<'a> {
        let Some(offset) = offset else {
            return Ty::Void;
        };
        if let Some(&known) = self.types.get(&offset) {
            return known;
        }
        let entry = self.entry(offset).filter(|_| depth < MAX_DEPTH);
        let ty = entry
            .and_then(|it| self.convert(&it, depth + 1))
            .unwrap_or(Ty::Unknown);
        self.types.insert(offset, ty);
        ty
    }

    fn convert(&mut self, entry: &Entry<'_, 'b>, depth: usize) -> Option<Ty<'a>> {
        let (inner, size) = (
            link(entry, gimli::DW_AT_type),
            number(entry, gimli::DW_AT_byte_size),
        );
        Some(match entry.tag() {
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => Ty::int(
                size?.clamp(1, 16) as u8,
                !self.name(entry).contains("unsigned"),
            ),
            gimli::DW_TAG_pointer_type => Ty::Pointer {
                to: self.arena.alloc(self.pointee(inner)),
                user: false,
            },
            gimli::DW_TAG_array_type => {
                let mut ty = self.ty(inner, depth);
                for (_, range) in self.children(Some(entry.offset())).into_iter().rev() {
                    let range = self.entry(range)?;
                    let length = number(&range, gimli::DW_AT_count).or(number(
                        &range,
                        gimli::DW_AT_upper_bound,
                    )
                    .map(|it| it.wrapping_add(1)));
                    ty = Ty::Array(self.arena.alloc(ty), length);
                }
                ty
            }
            tag @ (gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type) => {
                let children = self.children(Some(entry.offset())).into_iter();
                let members = children.filter(|it| it.0 == gimli::DW_TAG_member);
                let members = Vec::from_iter(members.filter_map(|it| self.member(it.1, depth)));
                Ty::Record(self.arena.alloc(Record {
                    name: match self.name(entry) {
                        "" => self.arena.alloc_str(&format!("#{}", entry.offset().0)),
                        name => self.arena.alloc_str(name),
                    },
                    union: tag == gimli::DW_TAG_union_type,
                    size: Some(size?),
                    align: 1,
                    members: self.arena.alloc_slice_copy(&members),
                }))
            }
            _ => self.ty(inner, depth),
        })
    }

    /// Enough to tell text and untyped memory from the kernel's own things.
    fn pointee(&self, mut next: Option<UnitOffset>) -> Ty<'a> {
        for _ in 0..MAX_DEPTH {
            let Some(entry) = next.and_then(|it| self.entry(it)) else {
                return Ty::Void;
            };
            match entry.tag() {
                gimli::DW_TAG_base_type => return Ty::int(1, false),
                gimli::DW_TAG_const_type | gimli::DW_TAG_typedef => {
                    next = link(&entry, gimli::DW_AT_type)
                }
                _ => break,
            }
        }
        Ty::Unknown
    }

    fn member(&mut self, offset: UnitOffset, depth: usize) -> Option<Member<'a>> {
        let entry = self.entry(offset)?;
        let (ty, bits) = (
            self.ty(link(&entry, gimli::DW_AT_type), depth),
            number(&entry, gimli::DW_AT_bit_size),
        );
        let start = number(&entry, gimli::DW_AT_data_member_location)
            .unwrap_or(0)
            .checked_mul(8)?;
        let first_bit = match number(&entry, gimli::DW_AT_bit_offset) {
            // Before DWARF 5, and with clang, bits count from the top of their unit.
            Some(from_top) => start
                .checked_add(ty.size()?.checked_mul(8)?)?
                .checked_sub(from_top)?
                .checked_sub(bits?)?,
            None => number(&entry, gimli::DW_AT_data_bit_offset).unwrap_or(start),
        };
        let name = self.arena.alloc_str(self.name(&entry));
        Some(Member {
            name,
            ty,
            offset: first_bit / 8,
            bits: bits.map(|it| it.min(64)),
            shift: (first_bit % 8) as u8,
        })
    }
}
