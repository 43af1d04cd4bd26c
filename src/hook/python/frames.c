#include "hook/python/frames.h"

#include <opcode.h>

na_pyframe *na_pyframe_current(void)
{
#if NA_IS_3_11
    return PyThreadState_Get()->cframe->current_frame;
#else
    return PyEval_GetFrame();
#endif
}

PyObject *na_pyframe_globals(na_pyframe *frame, const PyCodeObject *code)
{
    if (!frame)
        return NULL;
#if NA_HAS_MONITORING
    PyCodeObject *running = PyFrame_GetCode(frame);
    Py_DECREF(running);
    return running == code ? PyFrame_GetGlobals(frame) : NULL;
#else
    return frame->f_code == code ? Py_XNewRef(frame->f_globals) : NULL;
#endif
}

PyObject *na_pyframe_first_argument(na_pyframe *frame, PyObject *name)
{
#if NA_HAS_MONITORING
    return PyFrame_GetVar(frame, name);
#elif NA_IS_3_11
    /* An argument that an inner function uses moves into a cell as the call begins. */
    (void)name;
    PyObject *first = frame->stacktop == 0 ? NULL : frame->localsplus[0];
    return Py_XNewRef(first && PyCell_Check(first) ? PyCell_GET(first) : first);
#else
    (void)name;
    return Py_XNewRef(frame->f_localsplus[0]);
#endif
}

int na_pyframe_line(na_pyframe *frame)
{
#if NA_IS_3_11
    return PyCode_Addr2Line(frame->f_code,
                            _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT));
#else
    return PyFrame_GetLineNumber(frame);
#endif
}

PyFrameObject *na_pyframe_caller(na_pyframe *frame)
{
    PyFrameObject *current = PyEval_GetFrame();
    if (!current)
        return NULL;
    return !frame || frame == na_pyframe_of(current) ? PyFrame_GetBack(current)
                                                     : (PyFrameObject *)Py_NewRef(current);
}

void na_hide_from_profilers(PyThreadState *state, bool is_hidden)
{
#if PY_VERSION_HEX >= 0x030B0000
    if (is_hidden)
        PyThreadState_EnterTracing(state);
    else
        PyThreadState_LeaveTracing(state);
#else
    state->tracing += is_hidden ? 1 : -1;
    state->cframe->use_tracing = !state->tracing && (state->c_tracefunc || state->c_profilefunc);
#endif
}

#if !NA_HAS_MONITORING

/* Python clears a thread's dictionary first, while the rest of its state still holds. */
void na_watch_thread_end(PyThreadState *state, const char *name, PyCapsule_Destructor on_end)
{
    bool resumes_collecting = PyGC_Disable();
    if (!state->dict)
        state->dict = PyDict_New();
    bool is_needed = state->dict && !PyDict_GetItemString(state->dict, name);
    PyObject *capsule = is_needed ? PyCapsule_New(state, name, NULL) : NULL;
    if (capsule && PyDict_SetItemString(state->dict, name, capsule) == 0)
        PyCapsule_SetDestructor(capsule, on_end);
    Py_XDECREF(capsule);
    PyErr_Clear();
    if (resumes_collecting)
        PyGC_Enable();
}

bool na_is_own_thread_end(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)) ==
           _PyThreadState_UncheckedGet();
}

bool na_runs_python(const PyThreadState *state)
{
#if NA_IS_3_11
    return state->cframe && state->cframe->current_frame;
#else
    return state->frame != NULL;
#endif
}

bool na_pyframe_is_running(const na_pyframe *frame, const void *code)
{
    const na_pyframe *at = na_pyframe_current();
    while (at && at != frame)
        at = na_pyframe_beneath(at);
    return at && at->f_code == code;
}

bool na_pyframe_is_at_entry(const PyThreadState *state, const na_pyframe *ended)
{
#if NA_IS_3_11
    /* A state that C code is still setting up has no cframe yet. */
    const na_pyframe *frame = ended           ? ended->previous
                              : state->cframe ? state->cframe->current_frame
                                              : NULL;
    return frame &&
           (frame->prev_instr < _PyCode_CODE(frame->f_code) + frame->f_code->_co_firsttraceable ||
            _Py_OPCODE(*frame->prev_instr) == RESUME ||
            _Py_OPCODE(*frame->prev_instr) == RESUME_QUICK);
#else
    (void)state;
    (void)ended;
    return false;
#endif
}

bool na_pyframe_is_at_yield(const na_pyframe *frame)
{
    if (!(frame->f_code->co_flags & NA_CAN_SUSPEND))
        return false;
#if NA_IS_3_11
    return frame->prev_instr >= _PyCode_CODE(frame->f_code) &&
           _Py_OPCODE(*frame->prev_instr) == YIELD_VALUE;
#else
    return frame->f_stackdepth >= 0;
#endif
}

bool na_pyframe_is_suspended(const na_pyframe *frame, const PyObject *result)
{
#if NA_IS_3_11
    return result && frame->f_code->co_flags & NA_CAN_SUSPEND &&
           _Py_OPCODE(*frame->prev_instr) == YIELD_VALUE;
#else
    return result && frame->f_state == FRAME_SUSPENDED;
#endif
}

#endif
