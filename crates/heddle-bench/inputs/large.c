/* A library that exports 32,768 symbols, symbol_00000 to symbol_77777 in octal. */
#define A(p) long p##0 = 1, p##1 = 1, p##2 = 1, p##3 = 1, p##4 = 1, p##5 = 1, p##6 = 1, p##7 = 1;
#define B(p) A(p##0) A(p##1) A(p##2) A(p##3) A(p##4) A(p##5) A(p##6) A(p##7)
#define C(p) B(p##0) B(p##1) B(p##2) B(p##3) B(p##4) B(p##5) B(p##6) B(p##7)
#define D(p) C(p##0) C(p##1) C(p##2) C(p##3) C(p##4) C(p##5) C(p##6) C(p##7)
#define E(p) D(p##0) D(p##1) D(p##2) D(p##3) D(p##4) D(p##5) D(p##6) D(p##7)
E(symbol_)
