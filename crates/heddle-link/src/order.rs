//! The orders of lookup, construction and destruction. No walk recurses, as chains can be deep.

use alloc::vec::Vec;

use heddle_elf::dynamic::Relation;

use crate::state::State;
use crate::{Object, Ref, Role, settings};

/// Marks the object for `walk`, and says whether that is new.
pub(crate) fn visit(state: &State, object: Ref<Object>, walk: usize) -> bool {
    core::mem::replace(&mut object.books(state).mark, walk) != walk
}

/// `seeds` and all that they need, in lookup order: breadth first, with filtees before their filters.
pub(crate) fn breadth_first(state: &mut State, seeds: &[Ref<Object>]) -> Vec<Ref<Object>> {
    const EXPANDED: usize = 1;
    let walk = state.next_number();
    let mut list = Vec::with_capacity(seeds.len() + 3);
    let enqueue = |list: &mut Vec<Ref<Object>>, object: Ref<Object>| {
        if visit(state, object, walk) {
            object.books(state).note = 0;
            list.push(object);
        }
    };
    seeds.iter().for_each(|&seed| enqueue(&mut list, seed));
    let mut position = 0;
    while let Some(&object) = list.get(position) {
        if core::mem::replace(&mut object.books(state).note, EXPANDED) == EXPANDED {
            position += 1;
            continue;
        }
        let mut own_position = position;
        for dependency in object.dependencies() {
            enqueue(&mut list, dependency.object);
            if dependency.relation != Relation::Needed
                && let Some(distance @ 1..) =
                    list[own_position..].iter().position(|&other| other == dependency.object)
            {
                list[own_position..=own_position + distance].rotate_right(1);
                own_position += 1;
            }
        }
    }
    list
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The first object is being opened, and was loaded just now if `is_new`.
    Construction { is_new: bool },
    /// Bindings count too. If `keeps_first`, the first object is the program.
    Destruction { keeps_first: bool },
}

/// What each object must precede, by position in the list being sorted.
struct Graph {
    targets: Vec<u32>,
    /// Per object: where its dependencies start in `targets`, where its bindings do, and the end.
    spans: Vec<[u32; 3]>,
}

impl Graph {
    fn new(state: &mut State, objects: &[Ref<Object>], purpose: Purpose) -> Self {
        let walk = state.next_number();
        for (position, object) in objects.iter().enumerate() {
            let mut books = object.books(state);
            (books.mark, books.note) = (walk, position);
        }
        let mut graph = Self { targets: Vec::new(), spans: Vec::with_capacity(objects.len()) };
        for (position, &object) in objects.iter().enumerate() {
            let link = |targets: &mut Vec<u32>, target: Ref<Object>| {
                if target != object && target.role != Role::Program {
                    let books = target.books(state);
                    targets.extend((books.mark == walk).then_some(books.note as u32));
                }
            };
            let start = graph.targets.len();
            let books = object.books(state);
            // An opened object keeps to the order that its own sort gave.
            if !books.closure.is_empty() {
                books.closure.iter().for_each(|&target| link(&mut graph.targets, target));
            } else if position > 0 || purpose != (Purpose::Construction { is_new: true }) {
                object
                    .dependencies()
                    .iter()
                    .for_each(|dependency| link(&mut graph.targets, dependency.object));
            }
            let middle = graph.targets.len();
            if matches!(purpose, Purpose::Destruction { .. }) {
                object.edges.iter().for_each(|target| link(&mut graph.targets, target));
                graph.targets[middle..].reverse();
            }
            graph.spans.push([start, middle, graph.targets.len()].map(|offset| offset as u32));
        }
        graph
    }

    fn targets(&self, node: u32, with_bindings: bool) -> &[u32] {
        let [start, middle, end] = self.spans[node as usize].map(|offset| offset as usize);
        &self.targets[start..if with_bindings { end } else { middle }]
    }

    /// Reverse postorder of a depth-first search that starts from the back of `nodes`.
    fn depth_first(&self, nodes: &[u32], with_bindings: bool) -> Vec<u32> {
        let mut seen = alloc::vec![false; nodes.len()];
        let (mut finished, mut stack) = (Vec::with_capacity(nodes.len()), Vec::new());
        for &start in nodes.iter().rev() {
            let mut next = Some(start);
            loop {
                match next {
                    Some(node) if !core::mem::replace(&mut seen[node as usize], true) => {
                        stack.push((node, self.targets(node, with_bindings).iter()));
                    }
                    Some(_) => {}
                    None => finished.extend(stack.pop().map(|(node, _)| node)),
                }
                let Some((_, targets)) = stack.last_mut() else {
                    break;
                };
                next = targets.next().copied();
            }
        }
        finished.reverse();
        finished
    }

    /// The order that `glibc.rtld.dynamic_sort=1` asks for: whatever heads the unsettled part goes
    /// behind the last object that uses it, until one has no user or a cycle has gone round enough.
    #[cold]
    fn by_displacement(&self, nodes: &mut [u32]) {
        let needs = |user, used| self.targets(user, false).contains(&used);
        let uses = |user, used| {
            needs(user, used) || self.targets(user, true).contains(&used) && !needs(used, user)
        };
        for settled in 0..nodes.len() {
            let rest = &mut nodes[settled..];
            let mut rounds = alloc::vec![0; self.spans.len()];
            while let Some(last_user @ 1..) = rest.iter().rposition(|&user| uses(user, rest[0])) {
                rounds[rest[0] as usize] += 1;
                rest[..=last_user].rotate_left(1);
                if rounds[rest[0] as usize] > rest.len() {
                    break;
                }
            }
        }
    }
}

/// Puts each object before those that it needs, breaking ties and cycles as the stock loader does.
pub(crate) fn dependents_first(
    state: &mut State,
    objects: &[Ref<Object>],
    purpose: Purpose,
) -> Vec<Ref<Object>> {
    if objects.len() < 2 {
        return objects.to_vec();
    }
    let graph = Graph::new(state, objects, purpose);
    let keeps_first = purpose != Purpose::Destruction { keeps_first: false };
    let mut nodes: Vec<u32> = (0..objects.len() as u32).collect();
    if settings().legacy_order {
        graph.by_displacement(&mut nodes[usize::from(keeps_first)..]);
    } else {
        nodes = graph.depth_first(&nodes, true);
        if graph.spans.iter().any(|[_, middle, end]| middle != end) {
            // Where bindings and declared dependencies disagree, the declared ones win.
            nodes = graph.depth_first(&nodes, false);
        }
        if keeps_first && let Some(position) = nodes.iter().position(|&node| node == 0) {
            nodes[..=position].rotate_right(1);
        }
    }
    nodes.into_iter().map(|node| objects[node as usize]).collect()
}
