create table item(id integer primary key, name text not null unique, price real);
create table sale(item references item, count integer default 1, day text);
insert into item values (1, 'atlas', 24.5), (2, 'pen', 1.25), (3, 'ink', 6);
insert into sale values (1, 2, '2024-03-01'), (2, 12, '2024-03-02'), (2, 3, null);
update item set price = price * 2 where name like 'i%';
select name, sum(count * price) from item join sale on item = id group by name order by 2 desc;
