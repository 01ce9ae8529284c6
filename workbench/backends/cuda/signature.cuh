// Follows every source, and describes an entry point's parameters in a list of numbers, which the workbench reads from
// a variable's mangled name. All names start with wb_, to stay clear of the source's macros.

// The kind of a value: 1 for signed, 2 for unsigned, 3 for floating-point, and 0 for all that is no plain number.
template <class wb_T> struct wb_number { static constexpr int wb_kind = 0, wb_bytes = 0; };
template <class wb_T> struct wb_number<const wb_T> : wb_number<wb_T> {};
#define WB_NUMBER(type, kind) \
    template <> struct wb_number<type> { static constexpr int wb_kind = kind, wb_bytes = sizeof(type); };
WB_NUMBER(char, 1) WB_NUMBER(signed char, 1) WB_NUMBER(short, 1) WB_NUMBER(int, 1)
WB_NUMBER(long, 1) WB_NUMBER(long long, 1)
WB_NUMBER(bool, 2) WB_NUMBER(unsigned char, 2) WB_NUMBER(unsigned short, 2) WB_NUMBER(unsigned, 2)
WB_NUMBER(unsigned long, 2) WB_NUMBER(unsigned long long, 2)
WB_NUMBER(float, 3) WB_NUMBER(double, 3)
#ifdef __CUDA_FP16_TYPES_EXIST__
WB_NUMBER(__half, 3)
#endif

// A parameter's code, in decimal: the bytes of its value or element, a digit for the kind, and 1 for a pointer.
template <class wb_T> struct wb_parameter {
    static constexpr int wb_code = sizeof(wb_T) * 100 + wb_number<wb_T>::wb_kind * 10;
};
template <class wb_T> struct wb_parameter<wb_T *> {
    static constexpr int wb_code = wb_number<wb_T>::wb_bytes * 100 + wb_number<wb_T>::wb_kind * 10 + 1;
};

template <int... wb_code> struct wb_codes {};
template <class... wb_T> __device__ wb_codes<wb_parameter<wb_T>::wb_code...> wb_codes_of(void (*)(wb_T...));
template <class wb_Codes> __global__ void wb_signature() {}
