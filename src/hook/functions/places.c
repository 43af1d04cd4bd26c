#include "hook/functions/places.h"

#include "hook/delivery/state.h"
#include "support/map.h"

enum {
    ROOT = -1, /* as a link's position */
    FIRST_SWEEP = 4096,
    /* Programs make modules for a single call, as in `nn.MSELoss()(x, y)`, and no search finds
     * their place. So each class has an allowance for searches, of which a vain one takes much. */
    ALLOWANCE = 96,
    VAIN_SEARCH = 32,
    GLANCE = 64, /* the modules that a search of the caller may visit without an allowance */
};

typedef enum {
    IN_RUNNING_MODEL,
    IN_HEAP
} search_kind;

/* By a module's address, a pair: a weak reference to its parent, and its position among that one's
 * children. A root has a weak reference to itself, and ROOT. */
static PyObject *links;
static PyObject *children_key, *self_name;
static _Atomic Py_ssize_t sweep_at = FIRST_SWEEP;
static na_map searches; /* what is used of each allowance; needs na_hook_lock */

bool na_places_init(void)
{
    links = PyDict_New();
    children_key = PyUnicode_InternFromString("_modules");
    self_name = PyUnicode_InternFromString("self");
    return links && children_key && self_name;
}

PyObject *na_place_module_of(na_pyframe *frame)
{
    PyObject *module = frame ? na_pyframe_first_argument(frame, self_name) : NULL;
    if (!module)
        PyErr_Clear();
    return module;
}

/* Reading modules. Functions that return objects give new references, or NULL. */

static PyObject *referent_of(PyObject *link)
{
    return na_referent(PyTuple_GET_ITEM(link, 0));
}

static PyObject *children_of(PyObject *module)
{
    PyObject *attributes = PyObject_GenericGetDict(module, NULL);
    PyObject *children = na_dict_item(attributes, children_key);
    Py_XDECREF(attributes);
    if (children && !PyDict_Check(children))
        Py_CLEAR(children);
    return children;
}

/* Children are found by position, since a name of a subclass of str may hash in Python. */
static bool next_entry(PyObject *dict, Py_ssize_t *position, PyObject **key, PyObject **value)
{
    bool is_found = false;
    Py_BEGIN_CRITICAL_SECTION(dict);
    is_found = PyDict_Next(dict, position, key, value);
    if (is_found) {
        Py_INCREF(*key);
        Py_INCREF(*value);
    }
    Py_END_CRITICAL_SECTION();
    return is_found;
}

/* Looks at up to `count` children from `position` on, and leaves `position` at the last one. */
static PyObject *name_among(PyObject *children, const PyObject *module, Py_ssize_t *position,
                            Py_ssize_t count)
{
    PyObject *found = NULL, *name, *child;
    Py_ssize_t next = *position;
    while (!found && count-- > 0 && next_entry(children, &next, &name, &child)) {
        found = child == module && PyUnicode_Check(name) ? Py_NewRef(name) : NULL;
        *position = next - 1;
        Py_DECREF(name);
        Py_DECREF(child);
    }
    return found;
}

/* Looks at `position` first, and at all children if the module has moved. Updates `position`. */
static PyObject *name_in(PyObject *parent, const PyObject *module, Py_ssize_t *position)
{
    PyObject *children = children_of(parent);
    if (!children)
        return NULL;
    PyObject *found = name_among(children, module, position, 1);
    if (!found) {
        *position = 0;
        found = name_among(children, module, position, PY_SSIZE_T_MAX);
    }
    Py_DECREF(children);
    return found;
}

static bool has_base_named(PyTypeObject *type, const char *name)
{
    PyObject *bases = type->tp_mro;
    for (Py_ssize_t at = 0; bases && at < PyTuple_GET_SIZE(bases); at++)
        if (!strcmp(((PyTypeObject *)PyTuple_GET_ITEM(bases, at))->tp_name, name))
            return true;
    return false;
}

/* A wrapper stands in the place of the module that it holds. */
static bool is_wrapped(PyObject *parent, PyObject *name)
{
    static const char *const names[] = {"_orig_mod", "_fsdp_wrapped_module",
                                        "_checkpoint_wrapped_module"};
    if (!PyUnicode_CompareWithASCIIString(name, "module"))
        return has_base_named(Py_TYPE(parent), "DistributedDataParallel") ||
               has_base_named(Py_TYPE(parent), "DataParallel");
    for (size_t at = 0; at < NA_COUNT(names); at++)
        if (!PyUnicode_CompareWithASCIIString(name, names[at]))
            return true;
    return false;
}

/* A Sequential that nobody holds may be a slice of a model, which keeps its modules. */
static bool may_be_slice(PyObject *root)
{
    return !strcmp(Py_TYPE(root)->tp_name, "Sequential");
}

/* The table. */

static void set_link(PyObject *module, PyObject *parent, Py_ssize_t position)
{
    PyObject *address = PyLong_FromVoidPtr(module);
    PyObject *link = Py_BuildValue("Nn", PyWeakref_NewRef(parent, NULL), position);
    if (!address || !link || PyDict_SetItem(links, address, link) < 0)
        PyErr_Clear();
    Py_XDECREF(link);
    Py_XDECREF(address);
}

/* Returns the parent and sets `name`, or for a root returns the module itself. */
static PyObject *follow_link(PyObject *module, PyObject **name)
{
    PyObject *address = PyLong_FromVoidPtr(module), *link = na_dict_item(links, address);
    PyObject *parent = link ? referent_of(link) : NULL;
    Py_ssize_t position = parent ? PyLong_AsSsize_t(PyTuple_GET_ITEM(link, 1)) : ROOT;
    Py_ssize_t found_at = position;
    *name = position == ROOT ? NULL : name_in(parent, module, &found_at);
    if (*name && found_at != position)
        set_link(module, parent, found_at);
    if (position == ROOT ? parent != module : !*name)
        Py_CLEAR(parent);
    Py_XDECREF(link);
    Py_XDECREF(address);
    return parent;
}

static void sweep_dead_links(void)
{
    if (PyDict_Size(links) < sweep_at)
        return;
    PyObject *all = PyDict_Copy(links), *address, *link;
    for (Py_ssize_t at = 0; all && PyDict_Next(all, &at, &address, &link);) {
        PyObject *parent = referent_of(link);
        if (!parent && PyDict_DelItem(links, address) < 0)
            PyErr_Clear();
        Py_XDECREF(parent);
    }
    Py_XDECREF(all);
    sweep_at = 2 * PyDict_Size(links) + FIRST_SWEEP;
}

void na_place_release(na_model_place *place)
{
    while (place->count > 0)
        Py_DECREF(place->names[--place->count]);
}

/* Follows the links, and returns the last module. `is_root` says whether it is known as one. */
static PyObject *climb(PyObject *module, na_model_place *place, bool *is_root)
{
    PyObject *top = Py_NewRef(module), *name;
    *is_root = true;
    place->count = 0;
    for (int depth = 0; depth < NA_DEEPEST_PLACE; depth++) {
        PyObject *parent = follow_link(top, &name);
        if (!name) {
            *is_root = parent != NULL;
            Py_XDECREF(parent);
            break;
        }
        if (is_wrapped(parent, name))
            Py_DECREF(name);
        else
            place->names[place->count++] = name;
        Py_SETREF(top, parent);
    }
    return top;
}

static PyObject *top_of(PyObject *module, bool *is_root)
{
    na_model_place place;
    PyObject *top = climb(module, &place, is_root);
    na_place_release(&place);
    return top;
}

static bool has_top(PyObject *module, const PyObject *wanted)
{
    bool is_root;
    PyObject *top = top_of(module, &is_root);
    Py_DECREF(top);
    return top == wanted;
}

/* Linking. */

typedef enum {
    FIRST_FEW, /* as UNPLACED, up to GLANCE modules */
    UNPLACED,
    ALL, /* also modules that have a place in another model */
} link_scope;

typedef struct {
    PyTypeObject *module_class;
    link_scope scope;
    na_map visited;
} linking;

static bool is_first_visit(linking *self, const PyObject *module)
{
    return !na_map_get(&self->visited, (uintptr_t)module) &&
           na_map_put(&self->visited, (uintptr_t)module, 1);
}

static bool may_go_on(const linking *self)
{
    return self->scope != FIRST_FEW || self->visited.count < GLANCE;
}

// NOLINTNEXTLINE(misc-no-recursion): NA_DEEPEST_PLACE bounds it
static void link_children(linking *self, PyObject *parent, int depth)
{
    PyObject *children = depth < NA_DEEPEST_PLACE ? children_of(parent) : NULL, *name, *child;
    for (Py_ssize_t next = 0;
         children && may_go_on(self) && next_entry(children, &next, &name, &child);) {
        if (PyObject_TypeCheck(child, self->module_class) && is_first_visit(self, child)) {
            PyObject *held_as, *holder = follow_link(child, &held_as);
            bool moves = holder != parent && (!held_as || self->scope == ALL);
            if (moves)
                set_link(child, parent, next - 1);
            if (moves || holder == parent)
                link_children(self, child, depth + 1);
            Py_XDECREF(held_as);
            Py_XDECREF(holder);
        }
        Py_DECREF(name);
        Py_DECREF(child);
    }
    Py_XDECREF(children);
}

/* Links all beneath `module`, whose root is `root`. A shared module gets its first place. */
static void link_tree(PyTypeObject *module_class, PyObject *module, PyObject *root,
                      link_scope scope)
{
    linking self = {module_class, scope, {0}};
    if (module == root)
        set_link(root, root, ROOT);
    is_first_visit(&self, root);
    link_children(&self, module, 0);
    na_map_free(&self.visited);
}

/* Searching. */

/* Adds to what the class has used of its allowance, and returns whether any is left. */
static bool use_allowance(PyObject *module, search_kind kind, uint64_t amount)
{
    const char *name = Py_TYPE(module)->tp_name;
    uint64_t key = na_hash_bytes(name, strlen(name)) + kind;
    na_hook_lock();
    uint64_t used = na_map_get(&searches, key) + amount;
    bool is_left = (!amount || na_map_put(&searches, key, used)) && used < ALLOWANCE;
    na_hook_unlock();
    return is_left;
}

static void mark_children(PyObject *module, na_map *held)
{
    PyObject *children = children_of(module), *name, *child;
    for (Py_ssize_t next = 0; children && next_entry(children, &next, &name, &child);) {
        na_map_put(held, (uintptr_t)child, 1);
        Py_DECREF(name);
        Py_DECREF(child);
    }
    Py_XDECREF(children);
}

/* Links every model of the process. Only this finds the place of `encoder` when the first call
 * that is seen is `model.encoder(x)`. */
static void search_heap(PyTypeObject *module_class)
{
    PyObject *modules = na_instances_of(module_class);
    Py_ssize_t count = modules ? PyList_GET_SIZE(modules) : 0;
    na_map held = {0};
    for (Py_ssize_t at = 0; at < count; at++)
        mark_children(PyList_GET_ITEM(modules, at), &held);
    for (int slices = 0; slices < 2; slices++) {
        for (Py_ssize_t at = 0; at < count; at++) {
            PyObject *module = PyList_GET_ITEM(modules, at);
            if (!na_map_get(&held, (uintptr_t)module) && may_be_slice(module) == slices)
                link_tree(module_class, module, module, UNPLACED);
        }
    }
    na_map_free(&held);
    Py_XDECREF(modules);
}

/* Returns the module whose call most closely encloses that of `frame`. It asks the interpreter,
 * since that call may have begun before tracing did. */
static PyObject *enclosing_module(na_pyframe *frame, const PyObject *code)
{
    PyFrameObject *at = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    PyObject *module = NULL;
    /* The frame is not on the stack yet, or is its top, or lies deeper if it is taken up again. */
    while (at) {
        PyCodeObject *running = PyFrame_GetCode(at);
        if (na_pyframe_of(at) == frame)
            Py_CLEAR(module);
        else if (!module && (PyObject *)running == code)
            module = na_place_module_of(na_pyframe_of(at));
        Py_DECREF(running);
        Py_SETREF(at, PyFrame_GetBack(at));
    }
    PyErr_Clear();
    return module;
}

/* Returns the root of a module that is called from outside any other. */
static PyObject *settle_outermost(PyTypeObject *module_class, PyObject *module)
{
    bool is_root;
    PyObject *top = top_of(module, &is_root);
    if (!is_root && use_allowance(top, IN_HEAP, 0)) {
        search_heap(module_class);
        use_allowance(top, IN_HEAP, has_top(module, top) ? VAIN_SEARCH : 1);
        Py_SETREF(top, top_of(module, &is_root));
    }
    if (!is_root)
        link_tree(module_class, top, top, UNPLACED);
    return top;
}

/* A module that runs inside a model's call takes its place in that model, if it has one. */
static void settle_nested(PyTypeObject *module_class, PyObject *module, PyObject *caller)
{
    bool is_root;
    PyObject *model = settle_outermost(module_class, caller), *top = top_of(module, &is_root);
    bool may_search = use_allowance(module, IN_RUNNING_MODEL, 0);
    if (!is_root) {
        link_tree(module_class, caller, model, may_search ? UNPLACED : FIRST_FEW);
        Py_SETREF(top, top_of(module, &is_root));
    }
    if (top != model && may_search) {
        link_tree(module_class, model, model, may_be_slice(model) ? UNPLACED : ALL);
        Py_SETREF(top, top_of(module, &is_root));
        use_allowance(module, IN_RUNNING_MODEL, top == model ? 0 : VAIN_SEARCH);
    }
    if (!is_root)
        link_tree(module_class, top, top, UNPLACED);
    Py_DECREF(top);
    Py_DECREF(model);
}

NA_COLD static void settle(PyObject *module, na_pyframe *frame, const PyObject *code)
{
    /* Before 3.12 a new object can start a collection, and with it the program's finalizers. */
    bool resumes_collecting = !NA_HAS_MONITORING && PyGC_Disable();
    PyObject *module_class = na_module_global("torch.nn.modules.module", "Module");
    if (module_class && PyType_Check(module_class)) {
        PyObject *caller = enclosing_module(frame, code);
        sweep_dead_links();
        if (caller)
            settle_nested((PyTypeObject *)module_class, module, caller);
        else
            Py_DECREF(settle_outermost((PyTypeObject *)module_class, module));
        Py_XDECREF(caller);
    }
    Py_XDECREF(module_class);
    PyErr_Clear();
    if (resumes_collecting)
        PyGC_Enable();
}

void na_place_find(PyObject *module, na_pyframe *frame, const PyObject *code, size_t level,
                   na_model_place *place)
{
    /* The model that ran last, and the lowest level at which a call is still inside it. */
    static _Thread_local uintptr_t last_root;
    static _Thread_local size_t inside_from;
    bool is_root;
    PyObject *top = climb(module, place, &is_root);
    bool is_inside = is_root && level > 0 && (uintptr_t)top == last_root && level >= inside_from;
    if (!is_root || (level > 0 && !is_inside)) {
        na_place_release(place);
        settle(module, frame, code);
        Py_SETREF(top, climb(module, place, &is_root));
    }
    last_root = (uintptr_t)top;
    if (!is_inside)
        inside_from = level + (top == module || level == 0);
    Py_DECREF(top);
}
