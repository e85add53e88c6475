//! Matches selectors, and gives up on one that a hostile page would make slow.
//!
//! `a ~ b` and `:has()` can look at every element for every element. So the matcher walks the tree
//! through [`Metered`], which has no neighbours once the steps are spent.

use std::cell::Cell;

use dom_query::{Matcher, NodeData, NodeRef};
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::context::{MatchingContext, SelectorCaches};
use selectors::matching::ElementSelectorFlags;
use selectors::{Element, OpaqueElement, SelectorImpl};

use super::{MOST_DEPTH, Tree};

type Impl = <NodeRef<'static> as Element>::Impl;
type Identifier = <Impl as SelectorImpl>::Identifier;
type Name = <Impl as SelectorImpl>::LocalName;
type Namespace = <Impl as SelectorImpl>::NamespaceUrl;

/// Searching this much text counts as one step.
const BYTES_PER_STEP: usize = 32;

impl Tree {
    /// Whether any element matches. None if a limit was reached before that was known.
    pub(crate) fn has(&self, selector: &Matcher) -> Option<bool> {
        let (steps_left, mut caches) = (Cell::new(self.most_steps), SelectorCaches::default());
        for node in self.nodes().filter(NodeRef::is_element) {
            let element = Metered { node, steps_left: &steps_left, descent: 0 };
            let matches = selector.match_element_with_caches(&element, &mut caches);
            if steps_left.get() == 0 {
                return None;
            } else if matches {
                return Some(true);
            }
        }
        self.is_whole.then_some(false)
    }

    /// The elements that match, in document order, as far as the limits allow.
    pub(crate) fn select(&self, selector: &Matcher) -> impl Iterator<Item = NodeRef<'_>> {
        let (steps_left, mut caches) = (Cell::new(self.most_steps), SelectorCaches::default());
        let judged = self.nodes().filter(NodeRef::is_element).map_while(move |node| {
            let element = Metered { node, steps_left: &steps_left, descent: 0 };
            let matches = selector.match_element_with_caches(&element, &mut caches);
            (steps_left.get() > 0).then_some(matches.then_some(node))
        });
        judged.flatten()
    }
}

#[derive(Clone, Debug)]
struct Metered<'a> {
    node: NodeRef<'a>,
    steps_left: &'a Cell<usize>,
    /// How deep `:has()` has recursed.
    descent: usize,
}

impl<'a> Metered<'a> {
    /// Spends these steps, and returns whether any are left.
    fn spend(&self, steps: usize) -> bool {
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        self.steps_left.get() > 0
    }

    fn spend_on_attributes(&self) -> bool {
        let steps = self.node.element_ref().map_or(0, |element| {
            element.attrs.iter().map(|attr| 1 + attr.value.len() / BYTES_PER_STEP).sum()
        });
        self.spend(steps)
    }

    /// The first element from this node on.
    fn walk(
        &self,
        first: Option<NodeRef<'a>>,
        next: impl Fn(&NodeRef<'a>) -> Option<NodeRef<'a>>,
    ) -> Option<Self> {
        let mut nodes = std::iter::successors(first, next).take_while(|_| self.spend(1));
        Some(Self { node: nodes.find(NodeRef::is_element)?, ..*self })
    }
}

/// Passes these methods on to the node as they are.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> $output {
            Element::$name(&self.node, $($argument),*)
        })*
    };
}

impl Element for Metered<'_> {
    type Impl = Impl;

    fn parent_element(&self) -> Option<Self> {
        self.walk(self.node.parent(), |_| None)
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.walk(self.node.prev_sibling(), NodeRef::prev_sibling)
    }

    fn next_sibling_element(&self) -> Option<Self> {
        self.walk(self.node.next_sibling(), NodeRef::next_sibling)
    }

    fn first_element_child(&self) -> Option<Self> {
        let child = self.walk(self.node.first_child(), NodeRef::next_sibling)?;
        (self.descent < MOST_DEPTH).then_some(Self { descent: self.descent + 1, ..child })
    }

    fn containing_shadow_host(&self) -> Option<Self> {
        None
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.node.is_same_type(&other.node)
    }

    fn is_empty(&self) -> bool {
        self.spend(self.node.children_it(false).count()) && Element::is_empty(&self.node)
    }

    fn has_id(&self, id: &Identifier, case: CaseSensitivity) -> bool {
        self.spend_on_attributes() && Element::has_id(&self.node, id, case)
    }

    fn has_class(&self, class: &Identifier, case: CaseSensitivity) -> bool {
        self.spend_on_attributes() && Element::has_class(&self.node, class, case)
    }

    fn attr_matches(
        &self,
        namespace: &NamespaceConstraint<&Namespace>,
        name: &Name,
        operation: &AttrSelectorOperation<&<Impl as SelectorImpl>::AttrValue>,
    ) -> bool {
        self.spend_on_attributes() && self.node.attr_matches(namespace, name, operation)
    }

    /// Charges for all the text below the element, since `:contains()` reads it.
    fn match_non_ts_pseudo_class(
        &self,
        class: &<Impl as SelectorImpl>::NonTSPseudoClass,
        context: &mut MatchingContext<'_, Impl>,
    ) -> bool {
        let steps = |node: NodeRef<'_>| {
            node.query_or(1, |node| match &node.data {
                NodeData::Text { contents } => 1 + contents.len() / BYTES_PER_STEP,
                _ => 1,
            })
        };
        self.node.descendants_it().all(|node| self.spend(steps(node)))
            && self.node.match_non_ts_pseudo_class(class, context)
    }

    forward! {
        fn opaque() -> OpaqueElement;
        fn parent_node_is_shadow_root() -> bool;
        fn is_pseudo_element() -> bool;
        fn is_html_element_in_html_document() -> bool;
        fn has_local_name(name: &Name) -> bool;
        fn has_namespace(namespace: &Namespace) -> bool;
        fn match_pseudo_element(
            element: &<Impl as SelectorImpl>::PseudoElement,
            context: &mut MatchingContext<'_, Impl>
        ) -> bool;
        fn apply_selector_flags(flags: ElementSelectorFlags) -> ();
        fn is_link() -> bool;
        fn is_html_slot_element() -> bool;
        fn has_custom_state(name: &Identifier) -> bool;
        fn imported_part(name: &Identifier) -> Option<Identifier>;
        fn is_part(name: &Identifier) -> bool;
        fn is_root() -> bool;
        fn add_element_unique_hashes(filter: &mut BloomFilter) -> bool;
    }
}
