//! A model in few words, with a line for each command.

use trapline_derive::model::{Model, Payload, Piece, Type, Values};

fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    Vec::from_iter(items.into_iter().map(show)).join(", ")
}

fn values(values: &Values) -> String {
    match values {
        Values::Any => String::new(),
        Values::Constant(value) => format!("={value:#x}"),
        Values::Range(min, max) => format!("[{min}:{max}]"),
        Values::Set(all) => format!("({})", list(all, u64::to_string)),
    }
}

fn ty(model: &Model, of: &Type) -> String {
    match of {
        Type::Int(int) => format!("u{}{}", int.bytes * 8, values(&int.values)),
        Type::Length {
            of,
            counts_elements: true,
            ..
        } => format!("count({of})"),
        Type::Length { of, .. } => format!("bytes({of})"),
        Type::Resource { name, .. } => format!("<{name}>"),
        Type::Pointer { direction, to, .. } => format!("*{direction:?} {}", ty(model, to)),
        Type::Array { of, length: None } => format!("[{}]", ty(model, of)),
        Type::Array {
            of,
            length: Some(length),
        } => format!("[{}; {length}]", ty(model, of)),
        Type::Bounded { of, min, max } => format!("[{}; {min}:{max}]", ty(model, of)),
        Type::Text { values, .. } => format!("text({})", values.join(", ")),
        Type::Record(key) => {
            let record = &model.records[key];
            let fields = list(&record.fields, |field| {
                let direction = field
                    .direction
                    .map(|it| format!("{it:?} "))
                    .unwrap_or_default();
                format!("{} {direction}{}", field.name, ty(model, &field.ty))
            });
            format!("{}{{{fields}}}", if record.union { "union " } else { "" })
        }
    }
}

fn policy(model: &Model, key: &Option<String>) -> String {
    let attributes = key.iter().flat_map(|it| &model.policies[it].attributes);
    let attributes = list(attributes, |attribute| {
        let payload = match &attribute.payload {
            Payload::Flag => "flag".into(),
            Payload::Value(value) => ty(model, value),
            Payload::Binary { min, max } => format!("bytes[{min}:{}]", list(max, u32::to_string)),
            Payload::Text { .. } => "text".into(),
            Payload::Nested(inner) => policy(model, inner),
            Payload::NestedArray(inner) => format!("[{}]", policy(model, inner)),
        };
        let name = attribute
            .name
            .clone()
            .unwrap_or(attribute.number.to_string());
        format!(
            "{name}{} {payload}",
            if attribute.required { "!" } else { "" }
        )
    });
    format!("{{{attributes}}}")
}

pub fn lines(model: &Model) -> Vec<String> {
    let mut all = Vec::new();
    for driver in model.drivers.values() {
        all.push(
            format!(
                "{}: {}",
                driver.handlers.join(", "),
                driver.paths.join(", ")
            )
            .trim()
            .into(),
        );
        for ioctl in &driver.ioctls {
            let argument = ioctl
                .argument
                .as_ref()
                .map_or("?".into(), |it| ty(model, it));
            let result = list(&ioctl.returns, |it| format!(" -> <{it}>"));
            all.push(format!("{} {argument}{result}", ioctl.name));
        }
        all.extend(
            driver
                .written
                .iter()
                .map(|it| format!("write {}", ty(model, it))),
        );
    }
    for (name, lines) in &model.settings {
        all.extend(lines.iter().map(|line| {
            let pieces = line.iter().map(|piece| match piece {
                Piece::Literal(text) => text.clone(),
                Piece::Decimal(it) => format!("%d{}", values(it)),
                Piece::Hex(it) => format!("%x{}", values(it)),
                Piece::Word => "%s".into(),
            });
            format!("{name}: {}", String::from_iter(pieces))
        }));
    }
    for (name, family) in &model.families {
        let place = if family.first_namespace_only {
            "the first namespace"
        } else {
            "all"
        };
        all.push(format!("{name} {} in {place}", family.version));
        all.extend(family.commands.iter().map(|it| match it.does {
            true => format!("{} {}", it.number, policy(model, &it.policy)),
            false => format!("{} dumps", it.number),
        }));
    }
    all
}
