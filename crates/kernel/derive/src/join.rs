//! Joins what several sources know of one kernel.

use std::collections::BTreeMap;

use crate::model::{Command, Family, Model, Payload, Policy, Type};

impl Model {
    /// Adds what was read of another binary, such as a module. Its records and policies get
    /// `owner` before their names, since each binary has names of its own.
    pub fn add(&mut self, owner: &str, mut other: Self) {
        other.rename(&|name: &mut String| *name = format!("{owner}${name}"));
        self.drivers.extend(other.drivers);
        self.families.extend(other.families);
        self.kinds.extend(other.kinds);
        self.requests.extend(other.requests);
        self.socket_options.extend(other.socket_options);
        self.file_systems.extend(other.file_systems);
        self.records.extend(other.records);
        self.policies.extend(other.policies);
        for (name, lines) in other.settings {
            self.settings.entry(name).or_default().extend(lines);
        }
    }

    /// The guest says what exists, and the build says what it takes, where it knows.
    pub fn confirm(&mut self, guest: Self) {
        let mut built = std::mem::replace(&mut self.families, guest.families);
        for (name, family) in &mut self.families {
            if let Some(built) = built.remove(name) {
                refine(family, built, &self.policies);
            }
        }
        let mut built = std::mem::replace(&mut self.file_systems, guest.file_systems);
        for (name, file_system) in &mut self.file_systems {
            file_system.parameters = built.remove(name).unwrap_or_default().parameters;
        }
        self.policies.extend(guest.policies);
        (self.files, self.sockets) = (guest.files, guest.sockets);
    }

    fn rename(&mut self, rename: &dyn Fn(&mut String)) {
        fn keys<T>(map: &mut BTreeMap<String, T>, rename: &dyn Fn(&mut String)) {
            let renamed = std::mem::take(map).into_iter().map(|(mut key, value)| {
                rename(&mut key);
                (key, value)
            });
            *map = renamed.collect();
        }
        keys(&mut self.records, rename);
        keys(&mut self.policies, rename);
        let (mut types, mut policies) = (Vec::<&mut Type>::new(), Vec::new());
        for driver in self.drivers.values_mut() {
            types.extend(driver.ioctls.iter_mut().flat_map(|it| &mut it.argument));
            types.extend(&mut driver.written);
        }
        for family in self.families.values_mut() {
            types.extend(&mut family.header);
            let commands = family.commands.iter_mut();
            policies.extend(commands.flat_map(|it| [&mut it.policy, &mut it.dump_policy]));
        }
        for kind in &mut self.kinds {
            types.extend(&mut kind.options);
            policies.push(&mut kind.policy);
        }
        for request in &mut self.requests {
            types.extend(&mut request.header);
            policies.push(&mut request.policy);
        }
        types.extend(self.socket_options.iter_mut().flat_map(|it| &mut it.value));
        let fields = self.records.values_mut().flat_map(|it| &mut it.fields);
        types.extend(fields.map(|it| &mut it.ty));
        for attribute in self.policies.values_mut().flat_map(|it| &mut it.attributes) {
            match &mut attribute.payload {
                Payload::Value(ty) => types.push(ty),
                Payload::Nested(policy) | Payload::NestedArray(policy) => policies.push(policy),
                _ => {}
            }
        }
        policies.into_iter().flatten().for_each(rename);
        while let Some(ty) = types.pop() {
            match ty {
                Type::Record(name) => rename(name),
                Type::Pointer { to: inner, .. }
                | Type::Array { of: inner, .. }
                | Type::Bounded { of: inner, .. } => types.push(inner),
                _ => {}
            }
        }
    }
}

fn refine(family: &mut Family, built: Family, policies: &BTreeMap<String, Policy>) {
    let better = |own: &mut Option<String>, built: &Option<String>| {
        let policy = built.as_ref().and_then(|it| policies.get(it));
        if policy.is_some_and(|it| !it.attributes.is_empty() || own.is_none()) {
            own.clone_from(built);
        }
    };
    for Command {
        number,
        name,
        policy,
        dump_policy,
        ..
    } in &mut family.commands
    {
        // Doing and dumping may each have an entry of their own.
        for built in built.commands.iter().filter(|it| it.number == *number) {
            name.clone_from(&built.name);
            better(policy, &built.policy);
            better(dump_policy, &built.dump_policy);
        }
    }
    family.header = built.header;
    family.first_namespace_only = built.first_namespace_only;
}
