//! Paths and options, put together without the allocator.

use std::ffi::CStr;
use std::io::Write;

use wire::step::PAGE_SIZE;

use super::fail;
use crate::data;

const CAPACITY: usize = 1024;

pub struct Text {
    /// Zero from `length` on, and never full.
    bytes: [u8; CAPACITY],
    length: usize,
}

impl Text {
    pub fn new(start: &str) -> Result<Self, u16> {
        let mut text = Self {
            bytes: [0; CAPACITY],
            length: 0,
        };
        text.push(start.as_bytes())?;
        Ok(text)
    }

    /// The string that a call's argument points to.
    pub fn at(address: u64) -> Result<Self, u16> {
        let mut text = Self::new("")?;
        text.push_from(address)?;
        Ok(text)
    }

    pub fn push(&mut self, more: &[u8]) -> Result<&mut Self, u16> {
        let end = self.length + more.len();
        if end >= CAPACITY {
            return fail(libc::ENAMETOOLONG);
        }
        self.bytes[self.length..end].copy_from_slice(more);
        self.length = end;
        Ok(self)
    }

    pub fn push_number(&mut self, number: u32) -> Result<&mut Self, u16> {
        let mut digits = [0; 10];
        let _ = write!(&mut digits[..], "{number}");
        self.push(before_zero(&digits))
    }

    pub fn push_from(&mut self, mut address: u64) -> Result<&mut Self, u16> {
        const PIECE: u64 = 64;
        loop {
            // The string may end just before a page that is not mapped.
            let length = PIECE.min(PAGE_SIZE - address % PAGE_SIZE);
            let piece = &mut [0; PIECE as usize][..length as usize];
            data::get(address, piece)?;
            self.push(before_zero(piece))?;
            if piece.contains(&0) {
                return Ok(self);
            }
            address += length;
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

fn before_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
