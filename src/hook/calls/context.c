#include "hook/calls/context.h"

#include "hook/delivery/facts.h"
#include "hook/functions/lookup.h"
#include "support/os/threads.h"

enum {
    /* A new thread makes some twenty calls before `threading` lists it. */
    NAMING_TRIES = 100,
    MAIN_GREENLET = 1,
};

void na_context_reset(na_hook_thread *thread)
{
    thread->naming_tries = NAMING_TRIES;
    thread->task_version = thread->greenlet_version = UINT64_MAX;
    thread->task_hash = UINT64_MAX; /* which no string has */
    thread->greenlet = MAIN_GREENLET;
    thread->loop_version = 0; /* which no dictionary has */
}

static bool copy_python_name(unsigned long thread_ident, char *name, size_t size)
{
    PyObject *active = na_module_global("threading", "_active");
    PyObject *ident = PyLong_FromUnsignedLong(thread_ident);
    PyObject *thread = na_dict_item(active, ident);
    PyObject *text = na_instance_entry(thread, "_name");
    bool found = na_copy_text(text, name, size);
    Py_XDECREF(text);
    Py_XDECREF(thread);
    Py_XDECREF(ident);
    Py_XDECREF(active);
    return found;
}

static bool is_any_thread_starting(void)
{
    PyObject *starting = na_module_global("threading", "_limbo");
    bool is_any = starting && PyDict_Check(starting) && PyDict_Size(starting) > 0;
    Py_XDECREF(starting);
    return is_any;
}

void na_context_name_thread(na_hook_thread *thread)
{
    char name[256];
    if (!copy_python_name(PyThread_get_thread_ident(), name, sizeof name)) {
        if (--thread->naming_tries > 0 && !na_os_thread_is_main() && is_any_thread_starting())
            return;
        if (na_os_thread_is_main())
            memcpy(name, "MainThread", sizeof "MainThread");
        else
            na_os_thread_name(name, sizeof name);
    }
    thread->naming_tries = 0;
    if (name[0] && na_tool_is_listening())
        na_tool.nvtx.name_thread((uint32_t)PyThread_get_thread_native_id(), name);
}

void na_context_name_other_thread(unsigned long ident, uint32_t id)
{
    char name[256];
    bool has_name = copy_python_name(ident, name, sizeof name);
    if ((has_name || id == na_os_main_thread_id()) && na_tool_is_listening())
        na_tool.nvtx.name_thread(id, has_name ? name : "MainThread");
}

/* True for the function or method `name` as an extension defined it. Anything else may be the
 * program's mock, and would run Python code in the middle of an event. */
static bool is_c_function(PyObject *object, const char *name)
{
    const PyMethodDef *definition = na_definition_of(object);
    return definition && !strcmp(definition->ml_name, name);
}

NA_COLD static PyObject *find_c_global(const char *module, const char *name, const char *method)
{
    PyObject *found = na_module_global(module, name);
    if (found && method)
        Py_SETREF(found, PyType_Check(found)
                             ? na_dict_entry(((PyTypeObject *)found)->tp_dict, method)
                             : NULL);
    if (found && !is_c_function(found, method ? method : name))
        Py_CLEAR(found);
    return found;
}

/* Returns a borrowed reference to a module's C function, looked up until it is found. With
 * `method`, `name` is a class, and the result is that method of it. */
NA_INLINE PyObject *c_global(_Atomic(PyObject *) *cache, const char *module, const char *name,
                             const char *method)
{
    PyObject *found = *cache;
    if (NA_UNLIKELY(!found))
        *cache = found = find_c_global(module, name, method);
    return found;
}

/* Calls a C function with `argument`, or none for NULL; a method takes its object that way. Each
 * switch of tasks makes three such calls, so their usual conventions go without the interpreter. */
NA_INLINE PyObject *call_c(PyObject *function, PyObject *argument)
{
    const PyMethodDef *definition = na_definition_of(function);
    if (Py_IS_TYPE(function, &PyMethodDescr_Type)) {
        if (definition->ml_flags == METH_NOARGS && argument &&
            PyObject_TypeCheck(argument, PyDescr_TYPE(function)))
            return definition->ml_meth(argument, NULL);
    } else if (definition->ml_flags == METH_NOARGS && !argument) {
        return definition->ml_meth(PyCFunction_GET_SELF(function), NULL);
    } else if (definition->ml_flags == (METH_FASTCALL | METH_KEYWORDS) && argument) {
        typedef PyObject *fast(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
        return ((fast *)(void (*)(void))definition->ml_meth)(PyCFunction_GET_SELF(function),
                                                             &argument, 1, NULL);
    }
    return PyObject_Vectorcall(function, &argument, argument != NULL, NULL);
}

/* These three return a new reference, or NULL, perhaps with an exception set. */
NA_INLINE PyObject *ask_for_loop(void)
{
    static _Atomic(PyObject *) get_loop;
    PyObject *function = c_global(&get_loop, "_asyncio", "_get_running_loop", NULL);
    return function ? call_c(function, NULL) : NULL;
}

/* Before 3.12, asking makes a system call. But the thread's dictionary holds the loop, so the
 * answer lasts until that changes. */
static PyObject *running_loop(na_hook_thread *thread)
{
#if PY_VERSION_HEX >= 0x030C0000
    (void)thread;
    return ask_for_loop();
#else
    const PyDictObject *locals = (PyDictObject *)PyThreadState_Get()->dict;
    if (locals && locals->ma_version_tag == thread->loop_version)
        return Py_NewRef(thread->loop);
    PyObject *loop = ask_for_loop();
    if (locals && loop) {
        thread->loop = loop;
        thread->loop_version = locals->ma_version_tag;
    }
    return loop;
#endif
}

/* Takes over the reference to `loop`, which may be NULL. */
NA_INLINE PyObject *current_task(PyObject *loop)
{
    PyObject *task = NULL;
    /* Tasks are filed under their loop, and a mock of a loop has a __hash__ of its own. */
    if (loop && loop != Py_None && Py_TYPE(loop)->tp_hash == PyBaseObject_Type.tp_hash) {
#if PY_VERSION_HEX >= 0x030E0000
        static _Atomic(PyObject *) get_task;
        PyObject *function = c_global(&get_task, "_asyncio", "current_task", NULL);
        task = function ? call_c(function, loop) : NULL;
#else
        static PyObject *tasks;
        if (!tasks || !PyDict_CheckExact(tasks))
            Py_XSETREF(tasks, na_module_global("_asyncio", "_current_tasks"));
        task = na_dict_item(tasks, loop);
#endif
    }
    Py_XDECREF(loop);
    return task;
}

/* The interpreter raises this number whenever a thread changes its context, which both an event
 * loop and greenlet do at every switch. */
static bool has_context_changed(uint64_t *version)
{
    uint64_t before = *version;
    *version = PyThreadState_Get()->context_ver;
    return *version != before;
}

/* Returns a new reference or NULL, and sets `id`. Tasks of one name differ in their address. */
NA_INLINE PyObject *name_of_task(PyObject *task, uint64_t *id)
{
    static _Atomic(PyObject *) get_name;
    PyObject *method =
        task && task != Py_None ? c_global(&get_name, "_asyncio", "Task", "get_name") : NULL;
    PyObject *text = method ? call_c(method, task) : NULL;
    if (!text)
        PyErr_Clear();
    *id = text && PyUnicode_Check(text) ? (uintptr_t)task / sizeof(void *) : 0;
    return text;
}

NA_NOINLINE static void state_task(na_hook_thread *thread)
{
    uint64_t sample = na_spent_begin_sample(&thread->spent), id;
    PyObject *task = current_task(running_loop(thread)), *text = name_of_task(task, &id);
    /* A string keeps its hash, and a task its name. */
    uint64_t hash = id ? (uint64_t)PyUnicode_Type.tp_hash(text) + id : 0;
    if (hash != thread->task_hash) {
        char name[NA_TASK_NAME_SIZE];
        na_fact_task(na_text_within(text, name, sizeof name), id);
    }
    thread->task_hash = hash;
    Py_XDECREF(text);
    Py_XDECREF(task);
    na_thread_end_sample(thread, sample);
}

void na_context_state_running_task(PyObject *loop, uint32_t thread_id)
{
    uint64_t id;
    char name[NA_TASK_NAME_SIZE];
    PyObject *task = current_task(loop ? Py_NewRef(loop) : ask_for_loop());
    PyObject *text = name_of_task(task, &id);
    na_fact_running_task(na_text_within(text, name, sizeof name), id, thread_id);
    Py_XDECREF(text);
    Py_XDECREF(task);
}

void na_context_follow_task(na_hook_thread *thread)
{
    if (has_context_changed(&thread->task_version))
        state_task(thread);
}

bool na_context_try_follow_task(na_hook_thread *thread)
{
    const PyThreadState *state = PyThreadState_Get();
    if (state->context_ver == thread->task_version)
        return true;
    if (PyErr_Occurred())
        return false;
    thread->task_version = state->context_ver;
    state_task(thread);
    return thread->token == NA_PEEK(na_state.token);
}

uintptr_t na_context_greenlet(na_hook_thread *thread)
{
    static _Atomic(PyObject *) get_current;
    if (!has_context_changed(&thread->greenlet_version))
        return thread->greenlet;
    PyObject *function = c_global(&get_current, "greenlet._greenlet", "getcurrent", NULL);
    PyObject *greenlet = function ? PyObject_CallNoArgs(function) : NULL, *parent = NULL;
    /* The main greenlet has no parent. It is never an instance of a subclass, where reading the
     * attribute could run Python code. */
    if (greenlet && Py_TYPE(greenlet)->tp_base == &PyBaseObject_Type)
        parent = PyObject_GetAttrString(greenlet, "parent");
    uintptr_t number = !greenlet           ? thread->greenlet
                       : parent == Py_None ? MAIN_GREENLET
                                           : (uintptr_t)greenlet;
    PyErr_Clear();
    Py_XDECREF(parent);
    Py_XDECREF(greenlet);
    return number;
}
