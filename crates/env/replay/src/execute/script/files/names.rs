//! Which paths and objects lead to the same file.

use std::collections::HashMap;

/// Stands for a file. Two that turn out to be one get the same root.
pub type Node = usize;

#[derive(Default)]
pub struct Names {
    parents: Vec<Node>,
    objects: HashMap<u32, Node>,
    paths: HashMap<String, Node>,
    /// By device and inode.
    inodes: HashMap<[u64; 2], Node>,
}

fn fresh(parents: &mut Vec<Node>) -> Node {
    parents.push(parents.len());
    parents.len() - 1
}

impl Names {
    pub fn root(&mut self, mut node: Node) -> Node {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    pub fn join(&mut self, one: Node, other: Node) {
        let [one, other] = [one, other].map(|node| self.root(node));
        self.parents[one.max(other)] = one.min(other);
    }

    pub fn of_object(&mut self, object: u32) -> Node {
        *(self.objects.entry(object)).or_insert_with(|| fresh(&mut self.parents))
    }

    pub fn of_path(&mut self, path: String) -> Node {
        *(self.paths.entry(path)).or_insert_with(|| fresh(&mut self.parents))
    }

    pub fn identify(&mut self, node: Node, device: u64, inode: u64) {
        let known = *self.inodes.entry([device, inode]).or_insert(node);
        self.join(known, node);
    }

    /// A file that was just made may have the inode of one that is gone.
    pub fn forget_inode(&mut self, device: u64, inode: u64) {
        self.inodes.remove(&[device, inode]);
    }

    pub fn unlink(&mut self, path: &str) {
        self.paths.remove(path);
    }

    pub fn link(&mut self, path: String, node: Node) {
        self.paths.insert(path, node);
    }
}
