//! Loads the user's modules, and tells the host where their code lies.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use kernel_protocol::boot::{MODULE_FILE, MODULE_LIST};
use kernel_protocol::mailbox::header;

use crate::shared::words;
use crate::sys::{self, syscall};

/// Returns whether there were any.
pub fn load_all() -> Result<bool, String> {
    let list = fs::read_to_string(MODULE_LIST).unwrap_or_default();
    let mut starts = words()[header::SECTIONS..][..header::MAX_SECTIONS].iter();
    let mut data = Vec::new();
    for (index, line) in list.lines().enumerate() {
        let mut fields = line.split('\t');
        let [name, parameters, sections, variables] =
            [(); 4].map(|()| fields.next().unwrap_or_default());
        load(&format!("{MODULE_FILE}{index}"), parameters)
            .map_err(|error| format!("cannot load the module {name}: {}", explain(&error)))?;
        for (section, start) in sections.split_whitespace().zip(&mut starts) {
            let missing = || format!("/sys/module/{name} gives no address (CONFIG_KALLSYMS)");
            start.set(address(name, section).ok_or_else(missing)?);
        }
        data.extend(variables.split_whitespace().map(|section| (name, section)));
    }
    // Only a debugger needs these, so they get what room is left.
    for ((name, section), start) in data.into_iter().zip(starts) {
        start.set(address(name, section).unwrap_or(0));
    }
    Ok(!list.is_empty())
}

fn address(module: &str, section: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/sys/module/{module}/sections/{section}")).ok()?;
    let address = u64::from_str_radix(text.trim().trim_start_matches("0x"), 16);
    address.ok().filter(|it| *it != 0)
}

/// A program that unloaded a module would take its coverage along.
pub fn lock() {
    sys::tune(c"/proc/sys/kernel/modules_disabled", "1");
}

fn load(path: &str, parameters: &str) -> io::Result<()> {
    let (file, parameters) = (File::open(path)?, CString::new(parameters)?);
    // SAFETY: the parameters end in a zero, and are only read.
    unsafe { syscall!(SYS_finit_module, file.as_raw_fd(), parameters.as_ptr(), 0) }
        .map_err(|errno| io::Error::from_raw_os_error(errno.into()))?;
    fs::remove_file(path)
}

fn explain(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOSYS) => "the kernel lacks CONFIG_MODULES".into(),
        Some(libc::ENOEXEC) => "it was built for another kernel".into(),
        Some(libc::ENOENT) => "it needs a symbol that the kernel lacks".into(),
        Some(libc::EINVAL) => "it refuses a parameter, or was built for another kernel".into(),
        _ => error.to_string(),
    }
}
