//! Handles that only their names give away.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Direction, Driver, Field, Int, Record, Type, Values};

const HANDLES: &[&str] = &["handle", "hdl", "id", "token", "cookie"];
const MAKERS: &[&str] = &["create", "alloc", "new", "open", "add", "register"];

/// A record that a command takes, or one of those that it may take.
struct Argument {
    key: String,
    direction: Direction,
    makes: bool,
}

fn is_handle(field: &Field) -> bool {
    let is_open = matches!(
        field.ty,
        Type::Int(Int {
            bytes: 4..,
            values: Values::Any,
            ..
        })
    );
    is_open
        && field
            .name
            .rsplit('_')
            .next()
            .is_some_and(|it| HANDLES.contains(&it))
}

/// Where a command that sounds as if it made something gives out an `id`, and other commands take a
/// field of that name, those become a resource.
pub fn add_handles(name: &str, driver: &Driver, records: &mut BTreeMap<String, Record>) {
    let mut arguments = Vec::new();
    for ioctl in &driver.ioctls {
        let Some(Type::Pointer { direction, to, .. }) = &ioctl.argument else {
            continue;
        };
        let Type::Record(key) = &**to else { continue };
        let options = records[key].fields.iter().filter(|_| records[key].union);
        let inner = options.filter_map(|it| match &it.ty {
            Type::Record(key) => Some(key),
            _ => None,
        });
        for key in inner.chain([key]) {
            let sounds_like_maker = key
                .to_lowercase()
                .split(['_', '$'])
                .any(|it| MAKERS.contains(&it));
            arguments.push(Argument {
                key: key.clone(),
                direction: *direction,
                makes: sounds_like_maker && *direction != Direction::In,
            });
        }
    }
    let names = |wanted: fn(&Argument) -> bool| {
        let fields = arguments
            .iter()
            .filter(|it| wanted(it))
            .flat_map(|it| &records[&it.key].fields);
        BTreeSet::from_iter(fields.filter(|it| is_handle(it)).map(|it| it.name.clone()))
    };
    let shared = &names(|it| it.makes) & &names(|it| !it.makes && it.direction != Direction::Out);
    for argument in arguments
        .iter()
        .filter(|it| it.makes || it.direction != Direction::Out)
    {
        for field in records
            .get_mut(&argument.key)
            .into_iter()
            .flat_map(|it| &mut it.fields)
        {
            if let (true, &Type::Int(Int { bytes, .. })) =
                (is_handle(field) && shared.contains(&field.name), &field.ty)
            {
                field.ty = Type::Resource {
                    name: format!("{name}_{}", field.name),
                    bytes,
                };
                field.direction = Some(if argument.makes {
                    Direction::Out
                } else {
                    Direction::In
                });
            }
        }
    }
}
