#include "hook/functions/lookup.h"

#include "hook/functions/layers.h"
#include "hook/functions/source.h"

#if NA_HAS_MONITORING

static int on_code_event(PyCodeEvent event, PyCodeObject *code)
{
    if (event == PY_CODE_EVENT_DESTROY)
        na_site_forget(code);
    return 0;
}

/* A watcher rather than co_extra, which is not safe without the GIL. */
bool na_lookup_init(void)
{
    static int watcher = -1;
    if (watcher < 0)
        watcher = PyCode_AddWatcher(on_code_event);
    return watcher >= 0;
}

static bool watch_death(PyObject *code)
{
    (void)code;
    return true;
}

#else

static Py_ssize_t extra_index = -1;

static void on_code_death(void *code)
{
    if (code)
        na_site_forget(code);
}

bool na_lookup_init(void)
{
    if (extra_index < 0)
        extra_index = _PyEval_RequestCodeExtraIndex(on_code_death);
    if (extra_index < 0)
        PyErr_SetString(PyExc_RuntimeError, "other tools use every extra slot of code objects");
    return extra_index >= 0;
}

/* The interpreter would give the code a slot for every tool, and at its death call each one's
 * function, which may be gone by then. This leaves out the tools that came after us. */
static void add_slots_up_to_ours(PyCodeObject *code)
{
    struct {
        Py_ssize_t count;
        void *values[];
    } *slots = PyMem_Calloc(1, sizeof *slots + (size_t)(extra_index + 1) * sizeof(void *));
    if (slots)
        slots->count = extra_index + 1;
    code->co_extra = slots;
}

static bool watch_death(PyObject *code)
{
    if (!((PyCodeObject *)code)->co_extra)
        add_slots_up_to_ours((PyCodeObject *)code);
    void *extra = NULL;
    if (_PyCode_GetExtra(code, extra_index, &extra) == 0 &&
        (extra || _PyCode_SetExtra(code, extra_index, code) == 0))
        return true;
    PyErr_Clear();
    return false;
}

#endif

NA_COLD na_site *na_lookup_new_code(PyObject *code, na_pyframe *frame)
{
    /* Compiled extensions may fire events with any object. */
    if (!PyCode_Check(code) || !watch_death(code))
        return NULL;
    na_identity identity;
    na_identify_code((PyCodeObject *)code, frame ? frame : na_pyframe_current(), &identity);
    if (na_settings.layers)
        na_layers_assign_role((PyCodeObject *)code, &identity);
    if (!strcmp(identity.module, "greenlet") && !atomic_exchange(&na_state.has_greenlets, true))
        na_state.token++;
    return na_site_add(code, 0, &identity);
}

na_site *na_lookup_new_line(const na_site *function, PyObject *code, na_pyframe *frame, int line)
{
    const void *key = na_site_key_of_line(function, line);
    na_identity identity;
    na_identify_code((PyCodeObject *)code, frame ? frame : na_pyframe_current(), &identity);
    identity.kind = NA_LINE;
    identity.line = line;
    na_source_line((PyCodeObject *)code, line, identity.text, sizeof identity.text);
    return na_site_add_part(key, &identity, function);
}

/* Never 0, which is the signature of everything but C functions. */
static uint64_t signature_of(const PyMethodDef *definition)
{
    return na_hash_bytes(definition->ml_name, strlen(definition->ml_name)) | 1;
}

NA_COLD static na_site *add_c_function(PyObject *callable, const PyMethodDef *definition)
{
    na_identity identity;
    na_identify_c_function(callable, definition, &identity);
    return na_site_add(definition, signature_of(definition), &identity);
}

na_site *na_lookup_c_function(PyObject *callable, const PyMethodDef *definition)
{
    na_site *site = na_site_find(definition);
    bool is_current = site && (site->kind == NA_C_FUNCTION ||
                               NA_PEEK(site->signature) == signature_of(definition));
    return is_current ? site : add_c_function(callable, definition);
}

na_site *na_lookup_collection(int generation)
{
    static char keys[3];
    na_site *site = na_site_find(&keys[generation]);
    if (site)
        return site;
    na_identity identity;
    na_identify_collection(generation, &identity);
    return na_site_add(&keys[generation], 0, &identity);
}
