-- A wholesaler's books, drawn from one seed. Names, dates and amounts crowd together on purpose,
-- so that a careless filter finds the wrong record.

CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  city TEXT NOT NULL,
  tier TEXT NOT NULL CHECK (tier IN ('basic', 'silver', 'gold')),
  active INTEGER NOT NULL
);
CREATE TABLE products (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  price_cents INTEGER NOT NULL CHECK (price_cents > 0),
  discontinued INTEGER NOT NULL
);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL REFERENCES customers,
  placed_on TEXT NOT NULL,
  status TEXT NOT NULL
);
CREATE TABLE order_lines (
  order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
  product_id INTEGER NOT NULL REFERENCES products,
  quantity INTEGER NOT NULL CHECK (quantity > 0),
  price_cents INTEGER NOT NULL,
  PRIMARY KEY (order_id, product_id)
) WITHOUT ROWID;
CREATE TABLE shipments (
  order_id INTEGER PRIMARY KEY REFERENCES orders,
  promised_on TEXT NOT NULL,
  delivered_on TEXT
);
CREATE TABLE credit_notes (
  id INTEGER PRIMARY KEY,
  order_id INTEGER NOT NULL REFERENCES orders,
  amount_cents INTEGER NOT NULL CHECK (amount_cents > 0),
  reason TEXT,
  issued_on TEXT NOT NULL DEFAULT CURRENT_DATE
);

-- Three numbers a row from a Lehmer generator, whose seed is 2026.
CREATE TEMP TABLE draws (n INTEGER PRIMARY KEY, a, b, c);
WITH RECURSIVE stream (n, x) AS (
  SELECT 1, 2026 UNION ALL SELECT n + 1, x * 48271 % 2147483647 FROM stream WHERE n < 22000
)
INSERT INTO draws SELECT n, x, x * 16807 % 2147483647, x * 69621 % 2147483647 FROM stream;

INSERT INTO customers
SELECT n, family.value || ' ' || trade.value || form.value,
  json_extract('["Leeds", "York", "Hull", "Bath", "Derby"]', '$[' || (a % 5) || ']'),
  CASE WHEN b % 10 = 0 THEN 'gold' WHEN b % 10 < 4 THEN 'silver' ELSE 'basic' END, 1
FROM json_each('["Alder", "Aldern", "Birch", "Birchall", "Cedar", "Cole", "Coles", "Dale", "Dales",
    "Elm", "Elms", "Fern", "Ferne", "Glen", "Glenn", "Hart", "Harte", "Ivy", "Kent", "Kenton", "Lane",
    "Laine", "Moor", "Moore", "North", "Norton", "Oak", "Oakes", "Pike", "Pyke", "Reed", "Reid",
    "Stone", "Stoner", "Thorn", "Thorne", "Vale", "Wells", "Welles", "Yew"]') family,
  json_each('["Bakery", "Bakers", "Bar", "Bistro", "Brasserie", "Cafe", "Canteen", "Catering", "Deli",
    "Diner", "Foods", "Grill", "Grocer", "Grocers", "Hotel", "Hotels", "Inn", "Kitchen", "Kitchens",
    "Market", "Pantry", "Pizzeria", "Stores", "Tavern", "Tearoom"]') trade,
  json_each('["", " Ltd", " & Co", " East"]') form
  CROSS JOIN draws ON n = 1 + family.key * 100 + trade.key * 4 + form.key;

INSERT INTO products
SELECT n, grade.value || ' ' || good.value || ' ' || size.value, 200 + c % 4800, 0
FROM json_each('["Almonds", "Barley", "Beans", "Cocoa", "Coffee", "Couscous", "Currants", "Dates",
    "Figs", "Flour", "Hazelnuts", "Honey", "Lentils", "Oats", "Olives", "Pasta", "Pepper", "Raisins",
    "Rice", "Rye", "Salt", "Semolina", "Sugar", "Tea", "Walnuts"]') good,
  json_each('["Everyday", "Select", "Organic", "Organic Select", "Fairtrade", "Reserve"]') grade,
  json_each('["250 g", "500 g", "1 kg", "2 kg", "2.5 kg", "5 kg", "10 kg", "25 kg"]') size
  CROSS JOIN draws ON n = 1 + good.key * 48 + grade.key * 8 + size.key;

-- A quarter of the orders come from 40 customers, so that their lists run over many pages.
INSERT INTO orders
SELECT n, CASE WHEN a % 4 = 0 THEN 1 + a / 4 % 10 * 400 + a / 40 % 4 ELSE 1 + a / 4 % 4000 END,
  date('2026-01-01', '+' || (b % 90) || ' days'),
  json_extract('["draft", "pending", "pending", "on_hold", "cancelled", "shipped", "delivered",
    "delivered", "delivered", "delivered"]', '$[' || (c % 10) || ']')
FROM draws;

INSERT INTO order_lines
SELECT n, products.id, 1 + (b / 90 + line.value * 7) % 24, price_cents
FROM draws CROSS JOIN json_each('[0, 1, 2]') line
  CROSS JOIN products ON products.id = 1 + (c / 10 + line.value * 397) % 1200
WHERE line.value <= a / 160 % 3;

INSERT INTO shipments
SELECT id, date(placed_on, '+5 days'),
  CASE status WHEN 'delivered' THEN date(placed_on, '+' || (2 + b / 90 % 9) || ' days') END
FROM orders JOIN draws ON n = id WHERE status IN ('shipped', 'delivered');

INSERT INTO credit_notes (order_id, amount_cents, reason, issued_on)
SELECT order_id, 500, 'late delivery', delivered_on
FROM shipments WHERE delivered_on > date(promised_on, '+2 days') AND order_id % 3 = 0;

CREATE INDEX orders_by_customer ON orders (customer_id);
CREATE INDEX lines_by_product ON order_lines (product_id);
CREATE INDEX notes_by_order ON credit_notes (order_id);
