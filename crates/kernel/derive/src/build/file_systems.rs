//! File systems and their mount options.

use super::Reader;
use crate::flow::{Data, Value};
use crate::model::{FileSystem, Parameter, ParameterValue};

const FS_REQUIRES_DEV: i64 = 1;

impl<'a> Reader<'a> {
    pub fn file_systems(&mut self) {
        let specifications = Data::all(&mut self.program, "fs_parameter_spec");
        let patterns = Data::all(&mut self.program, "match_token");
        for data in Data::all(&mut self.program, "file_system_type") {
            let [name, flags, table] =
                ["name", "fs_flags", "parameters"].map(|it| data.member(&mut self.program, it));
            let Some(name) = name.text() else { continue };
            // Without a table of its own, it parses what its file defines.
            let rows = match table {
                Value::Data(table) => Vec::from_iter(
                    table
                        .rows(&mut self.program)
                        .iter()
                        .filter_map(|it| it.value.data()),
                ),
                _ => specifications
                    .iter()
                    .chain(&patterns)
                    .copied()
                    .filter(|it| it.scope == data.scope)
                    .collect(),
            };
            let mut parameters = Vec::new();
            for parameter in rows.into_iter().flat_map(|it| self.parameters(it)) {
                if !parameters.contains(&parameter) {
                    parameters.push(parameter);
                }
            }
            let needs_device = flags.number().is_some_and(|it| it & FS_REQUIRES_DEV != 0);
            self.model.file_systems.insert(
                name.into(),
                FileSystem {
                    needs_device,
                    parameters,
                },
            );
        }
    }

    fn parameters(&mut self, row: &'a Data<'a>) -> Vec<Parameter> {
        let [name, pattern, words] =
            ["name", "pattern", "data"].map(|it| row.member(&mut self.program, it));
        let parameter = |name: &str, value| Parameter {
            name: name.into(),
            value,
        };
        if let Some(pattern) = pattern.text() {
            return vec![match pattern.split_once('=') {
                None => parameter(pattern, ParameterValue::None),
                Some((name, "%s")) => parameter(name, ParameterValue::Text(Vec::new())),
                Some((name, value)) if value.starts_with('%') => {
                    parameter(name, ParameterValue::Number)
                }
                Some((name, value)) => parameter(name, ParameterValue::Text(vec![value.into()])),
            }];
        }
        let Some(name) = name.text() else {
            return Vec::new();
        };
        let kind = row
            .member_name(&self.program, "type")
            .and_then(|it| it.strip_prefix("fs_param_is_"));
        let value = match kind {
            None => ParameterValue::None,
            Some("bool") => ParameterValue::Text(vec!["0".into(), "1".into()]),
            Some("u32" | "s32" | "u64" | "uid" | "gid") => ParameterValue::Number,
            Some("blockdev" | "path") => ParameterValue::Path,
            Some("fd") => ParameterValue::Descriptor,
            Some(_) => {
                let rows = words
                    .data()
                    .map(|it| it.rows(&mut self.program))
                    .unwrap_or_default();
                let words = rows
                    .iter()
                    .filter_map(|it| it.value.data()?.member(&mut self.program, "name").text());
                ParameterValue::Text(words.map(String::from).collect())
            }
        };
        let is_negated = row.member_name(&self.program, "flags") == Some("fs_param_neg_with_no");
        let negated = is_negated.then(|| parameter(&format!("no{name}"), ParameterValue::None));
        [parameter(name, value)]
            .into_iter()
            .chain(negated)
            .collect()
    }
}
