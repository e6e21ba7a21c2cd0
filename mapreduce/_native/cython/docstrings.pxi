# Gives the public functions and properties the docstrings of the fallback, so that each text is written only once.
#
# Python cannot assign the `__doc__` of a built-in function, and any other kind of function is slower to call. So this
# sets the C field behind `__doc__`, as NumPy's `add_docstring` does. The text is not copied, and must be a literal.

cdef extern from "Python.h":
    ctypedef struct MethodDefinition "PyMethodDef":
        const char* ml_doc
    ctypedef struct BuiltinFunction "PyCFunctionObject":
        MethodDefinition* m_ml
    ctypedef struct PropertyDefinition "PyGetSetDef":
        const char* doc
    ctypedef struct BuiltinProperty "PyGetSetDescrObject":
        PropertyDefinition* d_getset
    bint PyCFunction_Check(object)


cdef void document_function(function, const char* text) noexcept:
    if PyCFunction_Check(function):  # a build with `binding=True` has functions of another type
        (<BuiltinFunction*>function).m_ml.ml_doc = text


cdef void document_property(descriptor, const char* text) noexcept:
    (<BuiltinProperty*>descriptor).d_getset.doc = text


include "docstring_texts.pxi"  # setup.py generates these calls from the fallback
